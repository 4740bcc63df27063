"""Private keys outside a PEM file's header and footer."""

import base64
import json
import random
import textwrap

import pytest
from cryptography.hazmat.primitives.asymmetric import dsa, ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from funes_assets.redaction.redactor import load_redactor

PIECE_CHARS = 16
RSA_PRIVATE_BYTES = [256, 128, 128, 128, 128, 128]
KEYS = {
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "dsa": lambda: dsa.generate_private_key(1024),
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "p521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "secp256k1": lambda: ec.generate_private_key(ec.SECP256K1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "ed448": ed448.Ed448PrivateKey.generate,
}
as_an_agent_sees_it = pytest.mark.parametrize(
    "show",
    [str, json.dumps, lambda text: "".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.splitlines(), 1))],
    ids=["plain", "in-json", "numbered"],
)


@pytest.fixture
def redact(settings):
    return lambda text: load_redactor(settings).redact([text])[0]


def pieces_left(values, text):
    pieces = (value[at : at + PIECE_CHARS] for value in values for at in range(0, len(value) - PIECE_CHARS + 1, 4))
    return [piece for piece in pieces if piece in text]


def base64url(number):
    return base64.urlsafe_b64encode(number).decode().rstrip("=")


def rsa_numbers(names, seed):
    draw = random.Random(seed)
    return {name: draw.randbytes(size) for name, size in zip(names, RSA_PRIVATE_BYTES, strict=True)}


@as_an_agent_sees_it
def test_the_private_members_of_a_json_web_key_go_and_the_modulus_stays(redact, show):
    for seed in range(10):
        private = {name: base64url(n) for name, n in rsa_numbers(["d", "p", "q", "dp", "dq", "qi"], seed).items()}
        modulus = base64url(random.Random(-1 - seed).randbytes(256))

        redacted = redact(show(json.dumps({"kty": "RSA", "n": modulus, "e": "AQAB", **private}, indent=2)))

        assert pieces_left(private.values(), redacted) == []
        assert modulus in redacted


@as_an_agent_sees_it
@pytest.mark.parametrize("size", [16, 32, 128])
def test_a_symmetric_json_web_key_goes(redact, show, size):
    for seed in range(10):
        key = base64url(random.Random(seed).randbytes(size))

        assert pieces_left([key], redact(show(json.dumps({"kty": "oct", "k": key})))) == []


@as_an_agent_sees_it
def test_the_private_numbers_of_a_dnssec_key_file_go(redact, show):
    names = ["PrivateExponent", "Prime1", "Prime2", "Exponent1", "Exponent2", "Coefficient"]
    private = {name: base64.b64encode(number).decode() for name, number in rsa_numbers(names, 0).items()}
    text = "Private-key-format: v1.3\nAlgorithm: 8 (RSASHA256)\n" + "".join(f"{k}: {v}\n" for k, v in private.items())

    assert pieces_left(private.values(), redact(show(text))) == []


@as_an_agent_sees_it
def test_the_private_numbers_that_openssl_prints_go_and_the_modulus_stays(redact, show):
    private = rsa_numbers(["privateExponent", "prime1", "prime2", "exponent1", "exponent2", "coefficient"], 0)
    modulus = random.Random(1).randbytes(256)
    text = "Private-Key: (2048 bit, 2 primes)\n" + "".join(
        f"{name}:\n" + textwrap.indent(textwrap.fill(number.hex(":"), 45), "    ") + "\n"
        for name, number in {"modulus": modulus, **private}.items()
    )

    redacted = redact(show(text))

    assert pieces_left([number.hex(":") for number in private.values()], redacted) == []
    assert modulus[:15].hex(":") in redacted


@pytest.mark.filterwarnings("ignore:DSA is deprecated")
@pytest.mark.parametrize("kind", KEYS)
def test_a_key_without_its_header_and_footer_goes(redact, kind):
    key = KEYS[kind]()
    forms = [PrivateFormat.PKCS8] if kind.startswith("ed") else [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL]
    for form in forms:
        body = base64.b64encode(key.private_bytes(Encoding.DER, form, NoEncryption())).decode()

        for text in (body, textwrap.fill(body, 64)):
            assert pieces_left([body], redact(f"the file holds\n{text}\n")) == []
