"""What a name says of its value, in whatever case and language it is spelled."""

import re
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    PASSWORD = auto()
    SECRET = auto()
    HINT = auto()
    """Secret only if its value looks it: `key`, `code`, `session`."""
    LOGIN = auto()
    """A password often follows: `user`, `login`, `sudo`."""
    PUBLIC = auto()
    """An id, a hash, or a fact about a secret, such as its file or its length."""
    GENERIC = auto()
    """Leaves the naming to its surroundings: `value`, `result`."""
    LINK = auto()
    """Stands between a name and its value: `is`, `string`, `getenv`."""
    OTHER = auto()


SECRET_ROLES = (Role.PASSWORD, Role.SECRET)


def _either(words: str) -> str:
    return "|".join(words.split())


FOREIGN_PASSWORDS = _either(
    "kennwort contraseña contrasena senha mot.de.passe wachtwoord hasło haslo heslo lösenord salasana adgangskode "
    "şifre parola jelszó mật.khẩu kata.sandi пароль Пароль 密码 密碼 口令 パスワード 비밀번호 암호"
)
FOREIGN_SECRETS = _either("schlüssel clave clé chave chiave ключ токен 密钥 秘钥 金鑰 令牌 トークン キー 토큰")

# Every name of a secret holds one of these, which is quicker to rule out than to split it into words.
_STEMS: tuple[str, ...] = (
    "pass",
    "pw",
    "psk",
    "psw",
    "secr",
    "secure",
    "token",
    "key",
    "cred",
    "auth",
    "bearer",
    "cookie",
    "mnemonic",
)
_STEMS += ("jwt", "otp", "hmac", "pepper", "sessi", "_sid", ".sid", "_code", " code", "_pat", " pat ", "pin ", "_pin")
_FOREIGN_STEMS = [word for word in f"{FOREIGN_PASSWORDS}|{FOREIGN_SECRETS}".split("|") if word.isascii()]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_FOREIGN = re.compile(f"(?<![a-z])(?:({FOREIGN_PASSWORDS}|^passe$|mdp)|{FOREIGN_SECRETS})(?![a-z])")
_PASSWORD = re.compile(
    r"""pass(?: w(?!ordless)[a-z]* | _?phrases? | _?codes? ) | pwd(?![a-z])
    | (?<!by)(?<!com)(?<!sur)(?<!under)(?<!multi) pass (?![a-z])
    | (?<![a-z]) (?: (?:root|bind|db|admin)?pw | pswd? | psk | pin ) (?![a-z])""",
    re.VERBOSE,
)
_SECRET = re.compile(
    r"""(?: secrets? | tokens?
      | (?: (?<![a-z]) | api | app | access | secret | priv | private | auth | master | license | sign | enc ) keys?
      | (?<![a-z]) (?: creds? | credentials? | bearer | mnemonic | pat | jwt(?:_sign|_verify|_encode|_decode)? | t?otp
          | hmac | pepper | authorization | secure_string | o?auth | cookies? | phpsessid | j?sessionid | connect_sid
          | (?:recovery|backup|access)_codes? )
    ) (?![a-z])""",
    re.VERBOSE,
)
# After a secret's name, these make the value a fact about the secret.
_FACTS = _either(
    "id ids uuid name names path file filename dir url uri endpoint host arn ref type kind length len size count "
    "limit ttl timeout expiry expires expiration at date age version hash sha digest checksum fingerprint thumbprint "
    "prefix suffix hint label field input placeholder policy regex pattern format algorithm alg method mode provider "
    "scheme param env var error message title description required enabled address mint contract account user "
    "username email domain issuer audience accessor alias index usage strength rule rules reset changed encoder "
    "encoding encryption authentication manager store selector button form page route prompt command cmd stdin min "
    "max backend engine source driver region rotation scope branch commit"
)
_ABOUT = re.compile(f"_(?:{_FACTS})(?![a-z])")
# Before `key` or `token`, these make it one that opens nothing.
_PLAIN_KEYS = _either(
    "site cache idempotency idempotence dedup dedupe deduplication lock foreign partition sort range row object s_3 "
    "file routing shard lookup index unique group query translation message i_18_n issue project flag feature react "
    "item metric trace host gpg recv verify sheet spreadsheet document ga measurement socket"
)
_PLAIN_TOKENS = _either(
    "idempotency idempotence page paging pagination next prev continuation cursor sync resume change cancel "
    "cancellation request lock fencing eos bos pad unk design color input output base quote from to sell buy"
)
_HARMLESS = re.compile(
    rf"(?:^|_)(?:(?:{_PLAIN_KEYS})_keys?|(?:{_PLAIN_TOKENS})_tokens?|(?:existing|pull)_secrets?"
    r"|(?:public|pub|publishable)_(?:(?!private|secret)[a-z]+_){0,2}(?:key|token)s?)$"
)
# What a browser's driver does with a field says that the value is what goes in it.
_TYPED_INTO = re.compile(r"(?:_(?:input|field|box))?_(?:fill|type|send_keys|set_text|set_value|value)$")
_ONLY_HINTS = re.compile(r"(?:primary_|secondary_)?keys?|tokens|o?auth|cookies?|pat|pin")
_PUBLIC_WORDS = _either(
    r"id ids uid uuid guid sid oid cid kid ulid ksuid cuid nanoid sha\w* md_5 h_1 blake\w* crc\w* hash hashes "
    "checksums? sum digest e_?tag integrity fingerprint thumbprint commit rev revision ref tree parent nonce cursor "
    "after before marker offset state challenge address addr wallet mint owner account contract tx txn transaction "
    "block trace traceparent span request correlation version build release serial slug image container pod volume "
    r"boundary pubkey sitekey public pub rsa ed_25519 nistp_\d+ cert certificate crt modulus x_5_[ct] src href path "
    "file filename dir folder branch tag sku order invoice tenant subscription ray zone namespace expected match "
    "event iv ciphertext encrypted handle receipt peer verification blurhash thumbnail certificate_data "
    "authority_data"
)
_PUBLIC = re.compile(f"(?:^|_)(?:{_PUBLIC_WORDS})(?:_[0-9]+)?$")
_HINTS = _either(
    "sig signature signing encryption salt seed session sess code license licence community client appid dsn webhook "
    "private accounts"
)
_LOGINS = _either(
    "log_?in log_?on sign_?in user username admin root sudo ssh wifi wi_fi ssid unlock connect connection mysqli "
    "authenticate"
)
_HINT, _LOGIN = (re.compile(f"(?:^|_)(?:{words})$") for words in (_HINTS, _LOGINS))
_GENERIC = re.compile(
    r"(?:(?:new|default|current|parameter|string|raw)_)?(?:values?|val|data|result|text|content|plain_?text)"
)
_LINK = re.compile(
    _either(
        "is was are be s it its the a an my our your this that new now to as of set here use using with ist es est "
        "lautet é это str string const static final default defaults? or and equals? b r f u byte bytes char from "
        r"some \w*(?:getenv|environ_get|fill|type|send_keys|set_text|buffer_from) echo printf send sendline enter \d+"
    )
)


def may_name_secret(text: str) -> bool:
    lowered = text.lower().replace("_path", "")
    if any(map(lowered.__contains__, _STEMS)):
        return True
    return bool(_FOREIGN.search(lowered) if not text.isascii() else any(map(lowered.__contains__, _FOREIGN_STEMS)))


@lru_cache(8192)
def role_of(name: str) -> Role:
    """The last word that names a secret decides, unless a word beside it takes that back."""
    words = "_".join(_WORD.findall(name)).lower() if name.isascii() else name.lower()
    if foreign := _FOREIGN.search(words):
        return Role.PASSWORD if foreign[1] else Role.SECRET
    if "." in name and "pass" in words:
        words = _TYPED_INTO.sub("", words)
    mentions = [(found, Role.PASSWORD) for found in _PASSWORD.finditer(words)]
    mentions += [(found, Role.SECRET) for found in _SECRET.finditer(words)]
    if mentions:
        last, role = max(mentions, key=lambda mention: mention[0].end())
        head, tail = words[: last.start()], words[last.end() :]
        if _ABOUT.search(tail) and not words.endswith("secret_id"):
            return Role.PUBLIC
        if _HARMLESS.search(words[: last.end()]):
            return Role.PUBLIC
        # In `auth_middleware` or `token_bucket`, the secret's word only says what the thing is for.
        is_modifier = bool(tail) and role is Role.SECRET and not head and not name.isupper() and "secret" not in words
        is_modifier |= name[:1].isupper() and name.endswith("Auth")  # A class or a package.
        return Role.HINT if is_modifier or (_ONLY_HINTS.fullmatch(words) and not name.isupper()) else role
    for pattern, role in ((_PUBLIC, Role.PUBLIC), (_HINT, Role.HINT), (_LOGIN, Role.LOGIN)):
        if pattern.search(words):
            return role
    if name in ("n", "x", "y"):  # The public half of a JSON Web Key.
        return Role.PUBLIC
    if _GENERIC.fullmatch(words):
        return Role.GENERIC
    return Role.LINK if _LINK.fullmatch(words) else Role.OTHER
