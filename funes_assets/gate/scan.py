"""The gate as one push uses it: what is scanned of each thing that leaves, and never the same text twice."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import xxhash

from funes_assets.gate.finding import Finding, spans_in, values_of
from funes_assets.gate.scanners import findings as scan_documents
from funes_assets.gate.scanners import names
from funes_assets.secrets.stored import add_masks, mask_of, masks_on
from funes_assets.secrets.sweep import sweep
from recall_service.errors import FunesError
from recall_service.remote.layout import SKILLS, TOMBSTONES
from recall_service.remote.segments import WORDED, unfit
from recall_service.settings import Settings
from recall_service.store.known_secrets import known_secrets, remember
from recall_service.store.memory import Memory
from recall_service.store.schema import StoredBlock
from recall_service.store.secret_records import TRUFFLEHOG

MAX_VERDICTS = 300_000
UNFIT = "format:label-or-time-out-of-range"
# A tombstone lists thousands of block ids. They are hashes, and one would sooner or later look like a key.
_BLOCK_ID = re.compile(r'"[0-9a-f]{32}",?')
Document = tuple[str, str, str]
"""Whose it is, the field, and the text."""
Findings = dict[str, tuple[str, ...]]
"""The detectors' names, by the id or path of what they flagged."""


class Withheld(FunesError):
    """The gate flagged something that cannot go in part."""

    def __init__(self, findings: Findings) -> None:
        detectors = sorted({detector for found in findings.values() for detector in found})
        super().__init__(f"Nothing was sent: {', '.join(detectors)} found a secret. Remove it and try again.")
        self.findings = findings


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._memory = Memory(settings.memory_dir)
        self._verdicts: dict[str, Sequence[Finding]] = {}
        self._expected: list[Document] = []

    def expect(self, files: Mapping[str, bytes]) -> None:
        """Have these scanned along with whatever is next, since a scanner takes seconds to start."""
        self._expected = list(_file_texts(files))

    def screen_blocks(self, blocks: Sequence[StoredBlock]) -> Findings:
        # Each label on its own: beside a keyword in the text, a turn's id would pass for somebody's API key.
        texts = ((block.block_id, name, text) for block in blocks for name in WORDED if (text := getattr(block, name)))
        flagged = self._screen(texts) | dict.fromkeys(unfit(blocks) if blocks else (), (UNFIT,))
        self._learn([block for block in blocks if block.block_id in flagged and block.text])
        masked = {mask.block_id: _known(kind for *_, kind in mask.spans) for mask in masks_on(self._memory, blocks)}
        branches = self._repeats({block.block_id: block.branch for block in blocks if block.branch})
        return branches | masked | self._repeats({block.block_id: block.text for block in blocks}) | flagged

    def screen_files(self, files: Mapping[str, bytes]) -> Findings:
        skills = {path: content.decode(errors="replace") for path, content in files.items() if path.startswith(SKILLS)}
        return self._repeats(skills) | self._screen(_file_texts(files))

    def _learn(self, blocks: Sequence[StoredBlock]) -> None:
        """Mask what TruffleHog reported, in these blocks and in every other that repeats it."""
        masks, values = [], dict[str, str]()
        for block in blocks:
            if reported := [finding for finding in self._verdicts[_digest(block.text)] if finding.values]:
                masks.append(mask_of(block, TRUFFLEHOG, spans_in(block.text, reported, or_whole=True)))
                values |= values_of(reported)
        add_masks(self._memory, masks)
        if remember(self._memory.folder, values, TRUFFLEHOG):
            sweep(self._settings)

    def _repeats(self, texts: Mapping[str, str]) -> Findings:
        owners, found = list(texts), known_secrets(self._memory.folder).find(list(texts.values()))
        return {owners[number]: _known(at.secret.kind for at in sightings) for number, sightings in found.items()}

    def _screen(self, documents: Iterable[Document]) -> Findings:
        if len(self._verdicts) > MAX_VERDICTS:
            self._verdicts.clear()
        owners: dict[str, list[tuple[str, str]]] = {}
        for owner, field, text in documents:
            owners.setdefault(text, []).append((owner, field))
        digests = {text: _digest(text) for text in owners}
        if unknown := {digest: text for text, digest in digests.items() if digest not in self._verdicts}:
            unknown |= {_digest(text): text for *_, text in self._expected}
            self._expected = []
            flagged = scan_documents(self._settings, unknown.items())
            self._verdicts |= {digest: flagged.get(digest, ()) for digest in unknown}
        findings: Findings = {}
        for text, digest in digests.items():
            for owner, field in owners[text] if self._verdicts[digest] else ():
                found = (name if field == "text" else f"{name} in {field}" for name in names(self._verdicts[digest]))
                findings[owner] = tuple(sorted({*findings.get(owner, ()), *found}))
        return findings


def _known(kinds: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({f"known:{kind}" for kind in kinds}))


def _file_texts(files: Mapping[str, bytes]) -> Iterator[Document]:
    for path, content in files.items():
        yield path, "path", path
        text = content.decode(errors="replace")
        if path.startswith(TOMBSTONES):
            selector, mark, ids = text.rpartition('"block_ids":')
            text = selector + mark + _BLOCK_ID.sub("", ids)
        yield path, "text", text


def _digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())
