"""Shell commands: which calls are one, and which programs it runs on what."""

import re
from typing import NamedTuple

from recall_service.store.derived.arguments import name_words, sections

MAX_COMMAND_CHARS = 50_000
_SHELL_WORDS = frozenset({"bash", "shell", "exec", "execute", "terminal", "command", "commands", "cmd", "powershell"})
_COMMAND = ("command", "commands", "cmd", "CommandLine")
_OPTIONS = (
    r"description|explanation|justification|summary|goal|workdir|cwd|Cwd|directory|dir_path|working_?[dD]ir\w*|cd|login"
    r"|timeout\w*|yield_time_ms|max_output_tokens|tty|shell|sandbox_permissions|with_escalated_permissions|prefix_rule"
    r"|(?:run_in_|is_?)?[bB]ackground|dangerouslyDisableSandbox|requires_approval|initial_wait|mode|sessionId|shellId"
    r"|riskLevel\w*|WaitMsBeforeAsync|SafeToAutoRun"
)
_ARGUMENTS = "|".join([*_COMMAND, _OPTIONS])
_THROUGH_A_SHELL = re.compile(r"(?:\S*/)?(?:ba|z)?sh -l?c (['\"]?)(.*)\1\s*", re.DOTALL)
_IN_A_SCRIPT = re.compile(r"""exec_command\(\{\s*"?cmd"?:\s*"((?:[^"\\]|\\.)*)""")
_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w{1,40})\1(.*)\n((?s:.*?))(?:^\s*\2$|\Z)", re.MULTILINE)
_TOKEN = re.compile(
    r"\d?>&\d|&?\d?>>?|&&|\|\||[;|&\n()]"
    # `$(…)` is part of an argument. Only where it is assigned is it what the command is there for.
    r"""|(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|(?<!=)\$\([^()]*+\)|[^\s;|&()>])++""",
    re.DOTALL,
)
_SEPARATORS = frozenset({"&&", "||", ";", "|", "&", "\n", "(", ")"})
_WRAPPER = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|sudo|time|timeout|env|exec|run|x|nice|command|xargs|do|then|else|if|!|\{"
    r"|npx|bunx|uvx?|poetry|pipenv|bundle|mise|xcrun",
    re.DOTALL,
)
_WITH_SUBCOMMANDS = re.compile(
    r"git|gh|glab|go|cargo|p?npm|yarn|bun|deno|docker|kubectl|make|just|dotnet|mvnw?|gradlew?|swift|pip3?|terraform"
)
_LOOKS = re.compile(
    r"cd|pwd|ls|cat|bat|nl|head|tail|less|[ef]?grep|rg|ag|find|fd|tree|wc|sort|uniq|cut|tr|awk|sed|jq|diff|stat|file|du"
    r"|echo|printf|which|type|test|\[+|true|set|sleep|date|tee|ps|lsof|for|done|fi|\}|#.*|Get-\w+|Select-\w+"
    r"|xxd|od|hexdump|strings|column|printenv|git|go (?:doc|list|env|version)"
    r"|git (?:status|diff|log|show|blame|grep|branch|ls-\w+|rev-\w+|remote|cat-file|reflog)"
)
_CHECKS = re.compile(r"test|spec\b|check|lint|build|compile|vet|verify|tsc|mypy|pyright|clippy|ruff|jest|mocha|^make$")


class Program(NamedTuple):
    """One simple command of a pipeline or a list."""

    name: str
    """With its subcommand where it has them: `go test`."""
    words: list[str]
    written: list[str]
    """The files that its output is sent to."""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words if not word.startswith("-")]

    @property
    def only_looks(self) -> bool:
        return bool(_LOOKS.fullmatch(self.name))

    @property
    def checks(self) -> bool:
        return not self.only_looks and bool(_CHECKS.search(" ".join([self.name, *self.operands[:1]])))


def command_of(tool_name: str | None, text: str) -> str | None:
    if _SHELL_WORDS.isdisjoint(words := name_words(tool_name)) or words & {"output", "status", "kill", "read", "stop"}:
        return None
    text = text[:MAX_COMMAND_CHARS]
    given = [value for name, value, _ in sections(text, _ARGUMENTS) if name in _COMMAND]
    if scripted := not given and _IN_A_SCRIPT.findall(text):
        given = [command.replace("\\n", "\n").replace('\\"', '"') for command in scripted]
    command = "\n".join(given).strip() if given or re.match(r"\w+: ", text) else text
    return found[2] if (found := _THROUGH_A_SHELL.fullmatch(command)) else command or None


def heredocs(command: str) -> str:
    return "".join(found[4] for found in _HEREDOC.finditer(command))


def programs(command: str) -> list[Program]:
    bare = _HEREDOC.sub(r"\3", command) if "<<" in command else command
    found, words, written, previous = list[Program](), list[str](), list[str](), ""
    for token in [*_TOKEN.findall(bare.replace("\\\n", " ")), ";"]:
        if token in _SEPARATORS:
            if program := _program(words, written):
                found.append(program)
            words, written = [], []
        elif previous.endswith(">"):
            written += [token.strip("'\"")] * (previous in (">", ">>"))
        elif not token.endswith(">") and ">&" not in token[:3]:
            words.append(token.strip("'\""))
        previous = token
    return found


def _program(words: list[str], written: list[str]) -> Program | None:
    if words[:2] == ["command", "-v"]:
        return Program("which", words[2:], written)
    start = next((at for at, word in enumerate(words) if not _WRAPPER.fullmatch(word)), None)
    if start is None:
        return None
    name, *rest = words[start:]
    name = name.rpartition("/")[2]
    if name.startswith("python") and rest[:1] == ["-m"] and rest[1:]:
        _, name, *rest = rest
    if _WITH_SUBCOMMANDS.fullmatch(name):
        while rest and (rest[0].startswith("-") or (rest[0] in ("run", "exec") and name not in ("go", "cargo"))):
            rest = rest[2 if rest[0] in ("-C", "-c", "--filter", "--prefix") else 1 :]
        name, rest = " ".join([name, *rest[:1]]), rest[1:]
    return Program(name, rest, written)
