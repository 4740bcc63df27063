"""Taking out of texts what the gate would stop them for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from funes_assets.gate.finding import Finding, spans_in, values_of
from funes_assets.gate.scanners import trufflehog_findings
from funes_assets.redaction.redactor import load_redactor, replace_spans
from funes_assets.secrets.values import values_at
from recall_service.settings import Settings

# Detectors report one of several secrets at a time, so a replacement can uncover another.
MAX_SCANS = 4


@dataclass
class Cleaned:
    """`changed`, `kinds` and `flagged` are keyed by each text as it was before cleaning."""

    changed: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, set[str]] = field(default_factory=dict)
    flagged: dict[str, list[Finding]] = field(default_factory=dict)
    """What TruffleHog still finds."""
    values: dict[str, str] = field(default_factory=dict, repr=False)
    """What was taken out, each with its kind."""


def clean_texts(settings: Settings, texts: Sequence[str]) -> Cleaned:
    """Redact by today's rules, then replace each value that TruffleHog reports and scan again."""
    redactor, cleaned = load_redactor(settings), Cleaned()
    for number, (redacted, spans) in redactor.find(texts).items():
        cleaned.changed[texts[number]] = redacted
        cleaned.kinds[texts[number]] = {span.kind for span in spans}
        cleaned.values |= values_at(texts[number], spans)
    unchecked = list(texts) if "trufflehog" in settings.gate.scanners else []
    for scans_left in reversed(range(MAX_SCANS)):
        scanned, unchecked = unchecked, []
        current = [cleaned.changed.get(text, text) for text in scanned]
        for number, findings in trufflehog_findings(settings, current).items():
            text, spans = scanned[number], spans_in(current[number], findings)
            cleaned.values |= values_of(findings)
            [replaced] = redactor.redact([replace_spans(current[number], spans)])
            if scans_left and replaced != current[number]:
                cleaned.changed[text] = replaced
                cleaned.kinds.setdefault(text, set()).update(span.kind for span in spans)
                unchecked.append(text)
            else:
                cleaned.flagged[text] = findings
    return cleaned
