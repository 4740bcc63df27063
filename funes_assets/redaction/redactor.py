"""Replacing credentials with a marker, which is what every writer calls before it stores text."""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from funes_assets.redaction.finder import Span, find_spans
from funes_assets.redaction.rulebook import Rulebook
from recall_service.settings import Settings

# A marker that named its rule would itself be taken for a password in a URL.
MARKER = "[REDACTED]"
_MARKER = MARKER.encode()
# A value that was recognised once is also replaced where it stands bare in the same text, within these bounds.
_REPEATED_MIN_BYTES = 12
_REPEATED_MAX_VALUES = 32


class Redactor:
    """Safe to share between threads. Scanning releases the GIL."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self.version = rulebook.version

    def redact(self, texts: Sequence[str]) -> list[str]:
        """Each text with its credentials replaced. Redacting the result changes nothing."""
        results = list(texts)
        pending = {number: _encode(text) for number, text in enumerate(texts)}
        # A replacement can bring a name and another value together, so changed texts are scanned until they settle.
        while pending:
            pending = {number: _replace(pending[number], spans) for number, spans in self._find(pending).items()}
            for number, text in pending.items():
                results[number] = text.decode("utf-8", "surrogatepass")
        return results

    def detect(self, texts: Sequence[str]) -> dict[int, list[str]]:
        """The rules that match, by the position of each text that `redact` would change."""
        found = self._find({number: _encode(text) for number, text in enumerate(texts)})
        return {number: sorted({span.rule for span in spans}) for number, spans in found.items()}

    def _find(self, texts: dict[int, bytes]) -> dict[int, list[Span]]:
        numbers, found = list(texts), {}
        for position, spans in find_spans(self._rulebook, list(texts.values())).items():
            text = texts[numbers[position]]
            widened = (_widen(text, span) for span in spans)
            if fresh := [span for span in widened if text[span.start : span.stop].replace(_MARKER, b"")]:
                found[numbers[position]] = fresh
        return found


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _widen(text: bytes, span: Span) -> Span:
    """Cut neither a character nor a marker in two. Every round then leaves less unmarked text, so rounds end."""
    start, stop, reach = span.start, span.stop, len(_MARKER) - 1
    while start and text[start] & 0xC0 == 0x80:
        start -= 1
    while stop < len(text) and text[stop] & 0xC0 == 0x80:
        stop += 1
    if (marker := text.find(_MARKER, max(start - reach, 0), start + reach)) >= 0:
        start = marker
    if (marker := text.find(_MARKER, max(stop - reach, 0), stop + reach)) >= 0:
        stop = marker + len(_MARKER)
    return Span(start, stop, span.rule)


def _replace(text: bytes, spans: Iterable[Span]) -> bytes:
    merged: list[list[int]] = []
    for start, stop, _ in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    edges = [0, *(edge for span in merged for edge in span), len(text)]
    redacted = _MARKER.join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))
    values = dict.fromkeys(text[start:stop] for start, stop in merged if stop - start >= _REPEATED_MIN_BYTES)
    for value in list(values)[:_REPEATED_MAX_VALUES]:
        redacted = redacted.replace(value, _MARKER)
    return redacted


_redactors: dict[tuple[Path, ...], Redactor] = {}
_loading = threading.Lock()


def load_redactor(settings: Settings) -> Redactor:
    """The process's redactor for these settings. The owner's rule files are named relative to the home."""
    rule_files = [settings.home / Path(name).expanduser() for name in settings.redaction.rules]
    key = (settings.cache_dir, *rule_files)
    with _loading:
        if key not in _redactors:
            _redactors[key] = Redactor(Rulebook(settings.cache_dir, rule_files))
        return _redactors[key]
