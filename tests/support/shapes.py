"""Made-up credentials in more shapes than `plant.py` has: configuration files, commands, escapes and broken keys."""

import base64
import json
import random
import textwrap
from urllib.parse import quote

from tests.support.plant import B32, B62, HEX, Case, planted

# <P> is a password, <T> a token without a known prefix, <H> a hexadecimal key and <V> a vendor's token.
TEMPLATES = {
    "yaml": "db:\n  user: app\n  password: <P>\n",
    "yaml_block": "api_key: |\n  <T>\n",
    "kubernetes_env": '- name: DB_PASSWORD\n  value: "<P>"\n',
    "kubernetes_token": "- name: API_TOKEN\n  value: <T>\n",
    "json": '{"clientSecret": "<T>", "port": 5432}',
    "json_twice_escaped": json.dumps(json.dumps({"access_token": "<T>"})),
    "json_header": '{"headers": {"Authorization": "Bearer <T>"}}',
    "toml": '[registry]\ntoken = "<T>"\n',
    "xml": "<server><password><P></password></server>",
    "properties": "spring.datasource.password=<P>\n",
    "python": 'os.environ["ACME_API_KEY"] = "<H>"',
    "go": 'req.Header.Set("X-Api-Key", "<T>")',
    "php": "'password' => '<P>',",
    "npmrc": "//registry.acme.internal/:_authToken=<T>\n",
    "netrc": "machine git.acme.internal login deploy password <P>\n",
    "docker_config": '{"auths": {"r.acme.internal": {"auth": "<T>"}}}',
    "dockerfile": "ENV SERVICE_TOKEN <T>\n",
    "markdown": "**API key:** `<T>`",
    "printenv": "$ printenv SERVICE_TOKEN\n<T>\n",
    "echo": "$ echo $DB_PASSWORD\n<P>\n",
    "proc_environ": "HOME=/srv\0DB_PASSWORD=<P>\0TERM=xterm\0",
    "header": "> X-Auth-Token: <H>\r\n",
    "set_cookie": "< set-cookie: sid=<T>; Path=/; HttpOnly\r\n",
    "query": "GET /v1/items?api_key=<H>&page=2 HTTP/1.1",
    "signed_url": "https://files.acme.internal/a.zip?X-Amz-Signature=<H>&x=1",
    "url_token": "origin\thttps://<T>@git.acme.internal/shop.git (fetch)",
    "url_scheme": "clickhouse+native://app:<P>@db1.acme.internal/events",
    "connection_string": "Server=db1;User Id=app;Pwd=<P>;",
    "flag": "acme deploy --api-key <T> --force",
    "docker_login": "docker login -u deploy -p <P> r.acme.internal",
    "sshpass": "sshpass -p '<P>' ssh db1",
    "redis_cli": "redis-cli -h db1 -a <P> ping",
    "sql": "CREATE USER app WITH PASSWORD '<P>';",
    "prose": "the password for staging is <P> by the way",
    "go_dsn": "app:<P>@tcp(db1:3306)/shop",
    "pgpass": "db1:5432:shop:app:<P>\n",
    "typed_constant": 'const apiKey: string = "<T>";',
    "fallback": "process.env.API_KEY || '<T>'",
    "table": "| password | <P> |",
    "auth_pair": 'requests.get(url, auth=("app", "<P>"))',
    "piped": "echo <P> | docker login -u app --password-stdin",
    "xml_attribute": '<add key="ApiKey" value="<T>" />',
    "webhook": "https://discord.com/api/webhooks/123456789012345678/<T>",
    "chat": "here is my key: <T>",
    "repeated": "TOKEN=<T>\nthen it printed <T> twice",
    "brackets": "it failed (<V>), again",
    "colour": "\x1b[32m<V>\x1b[0m",
    "escaped_colour": json.dumps("\x1b[1;32m<V>\x1b[0m"),
    "percent_encoded": "next=" + quote("/cb?t=") + "<V>" + quote("&a=1"),
    "after_accents": "\ufeffclé é 鍵：<V>。",
}


def shaped(seed):
    rng = random.Random(seed)
    known = {case["kind"]: case for case in planted(seed) if case["context"] == "prose"}

    def draw(length, alphabet=B62):
        return "".join(rng.choices(alphabet, k=length))

    cases = {}
    for name, template in TEMPLATES.items():
        vendor = known[rng.choice(["huggingface", "github_classic", "openrouter", "sendgrid", "anthropic"])]["secret"]
        values = {"<P>": draw(16), "<T>": draw(32), "<H>": draw(32, HEX), "<V>": vendor}
        slot = next(slot for slot in values if slot in template)
        cases[name] = values[slot], template.replace(slot, values[slot])

    aws, token = base64.b64encode(rng.randbytes(30)).decode(), known["github_classic"]["secret"]
    twice = base64.b64encode(base64.b64encode(f"the token {token}\n".encode())).decode()
    symbols = draw(20, B62 + "!@#$%^&*()")
    key = known["pem_rsa"]
    lines = key["text"].removeprefix("my signing key is ").split(" and the request")[0].splitlines()
    numbered = [f"{number:6}→{line}" for number, line in enumerate(lines, 1)]
    cases |= {
        "aws_csv": (aws, f"Access key ID,Secret access key\nAKIA{draw(16, B32)},{aws}\n"),
        "aws_alone": (aws, aws + "\n"),
        "symbols": (symbols, f"DB_PASSWORD='{symbols}'"),
        "token_cut_off": (token[:28], f"using {token[:28]}"),
        "base64_twice": (twice, f"value: {twice}"),
        "utf16": ("\0".join(token), "\0".join(f"gh says {token}\r\n")),
        "key_head": (key["secret"], "\n".join(numbered[:-3])),
        "key_tail": (key["secret"], "\n".join(numbered[3:])),
        "key_without_armour": (key["secret"], "\n".join(lines[1:-1])),
        "key_grepped": (key["secret"], textwrap.indent("\n".join(lines[:-2]), "deploy/keys/id_rsa:1:")),
        "key_escaped_and_cut": (key["secret"], json.dumps({"private_key": "\n".join(lines)})[:-150]),
    }
    return [Case(kind=name, context="shape", secret=secret, text=text) for name, (secret, text) in cases.items()]
