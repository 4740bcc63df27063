"""The embedded scanner, and the replacing of what it finds."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import kingfisher_sdk

from recall_service.settings import Settings

BLANK = re.compile(rb'\x1b\[[0-9;]*m|\\[nrt]|\\(?=")|&|[.,:)\]}>*?!]+(?=\s|$)')


class Redactor:
    def __init__(self, cache_dir: Path, rule_files: tuple[str, ...]) -> None:
        rules = kingfisher_sdk.Rules([Path(__file__).with_name("rules.yml"), *rule_files], cache_dir=cache_dir / "rules")
        self._scanner = kingfisher_sdk.Scanner(rules)
        self.version = "0"

    def redact(self, texts: Sequence[str]) -> list[str]:
        return [self._one(text) for text in texts]

    def _one(self, text: str) -> str:
        raw = text.replace("\0", "").encode("utf-8", "replace")
        found = self._scanner.scan(raw) + self._scanner.scan(BLANK.sub(lambda m: b" " * len(m[0]), raw))
        out, end = [], 0
        for start, stop in sorted((f.location["start_offset"], f.location["end_offset"]) for f in found):
            if start >= end:
                out += [raw[end:start], b"[REDACTED]"]
            end = max(end, stop)
        return b"".join([*out, raw[end:]]).decode("utf-8", "replace")


_shared = functools.cache(Redactor)


def load_redactor(settings: Settings) -> Redactor:
    return _shared(settings.cache_dir, settings.redaction.rules)
