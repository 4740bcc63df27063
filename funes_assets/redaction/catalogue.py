"""What the rules find: Kingfisher's catalogue of vendors' tokens, rules.yml and the owner's files."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import kingfisher_sdk

from funes_assets.redaction.key_bodies import key_body
from funes_assets.redaction.packs import Pack, packable
from funes_assets.redaction.rulebook import CUE_RULES, LEFT_OUT, NOT_SECRET, Rulebook
from funes_assets.redaction.spans import Span
from funes_assets.redaction.values import Look, is_generated, is_literal, look_of
from funes_assets.redaction.views import windows
from recall_service.errors import ScanFailed

_SIFTED_BYTES = 24 * 1024


def _is_random_bytes(value: bytes) -> bool:
    numbers = [int(number) for number in value.split(b",")]
    return 200 < max(numbers) < 256 and len(set(numbers)) > 44 and numbers != sorted(numbers)


_TESTS: dict[str, Callable[[bytes], bool]] = {
    "generated": is_generated,
    "random": lambda value: look_of(value) is Look.RANDOM,
    "literal": lambda value: is_literal(value) and not re.fullmatch(rb"[0-9.]+(?::[0-9]+)+", value),
    "bytes": _is_random_bytes,
}


class Sifted(NamedTuple):
    suspects: list[int]
    """The positions of the texts in which a rule may match."""
    cues: list[tuple[int, int]]
    """A text's position and a place in it, for each name that may be given a secret."""


def sift(rulebook: Rulebook, pack: Pack) -> Sifted:
    """The sieve reports whole matches, so one that runs over several texts hides none of them."""
    suspects: set[int] = set()
    cues: set[tuple[int, int]] = set()
    # Where a rule matches once, the scanner runs it over its whole input, so each input is short.
    for numbers in packable(pack.stops, _SIFTED_BYTES):
        offset = pack.starts[numbers[0]]
        for _, (start, stop, rule) in _scan(rulebook.sieve, pack.text[offset : pack.stops[numbers[-1]]]):
            touched = pack.touching(offset + start, offset + stop)
            if not rule.startswith(CUE_RULES):
                suspects.update(touched)
            elif touched:
                cues.add((touched[0], offset + start - pack.starts[touched[0]]))
    return Sifted(sorted(suspects), sorted(cues))


def rule_spans(rulebook: Rulebook, view: bytes, text: bytes, *, is_spaced: bool = False) -> Iterator[Span]:
    """What the rules find in one view of a text."""
    # The catalogue's rules for curl cannot be unloaded, so they are kept from matching if no other needs the word.
    shown = view if rulebook.needs_curl else view.replace(b"curl", b"cur_")
    for finding, span in _scan(rulebook.full, shown):
        match span.kind.split("."):
            case _ if span.kind in LEFT_OUT:
                pass
            case ["funes", "key" | "literal", _] if is_spaced:
                pass  # Without its brackets, code would pass for a password.
            case ["funes", "key", part]:
                if body := key_body(text, span.start, span.stop, backwards=part == "footer"):
                    yield Span(*body, span.kind)
            case ["funes", test, _] if test in _TESTS:
                if _TESTS[test](view[span.start : span.stop]):
                    yield span
            case _ if finding.visible or not NOT_SECRET.search(span.kind):
                yield span


def _scan(scanner: kingfisher_sdk.Scanner, text: bytes) -> Iterator[tuple[kingfisher_sdk.Finding, Span]]:
    for offset, window in windows(text):
        try:
            # The first newline keeps the scanner from dropping a byte-order mark, which would shift every offset.
            findings = scanner.scan(b"\n" + window + b"\n")
        except (ValueError, RuntimeError) as error:
            raise ScanFailed(
                f"The embedded scanner failed ({type(error).__name__}). Check your own [redaction] rules."
            ) from None
        for finding in findings:
            location = finding.location
            start, stop = max(location["start_offset"] - 1, 0), min(location["end_offset"] - 1, len(window))
            if start < stop:
                yield finding, Span(offset + start, offset + stop, finding.rule_id)
