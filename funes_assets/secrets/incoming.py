"""Blocks on their way into the memory: what is found in any of them is remembered, and taken out of them all."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter

import msgspec

from funes_assets.redaction.asks import secrets_in_reply
from funes_assets.redaction.redactor import Redactor, load_redactor, replace_spans
from funes_assets.redaction.spans import Span
from funes_assets.secrets.values import values_at, values_in_private
from recall_service.settings import Settings
from recall_service.store.known_secrets import KnownSecrets, Sighting, known_secrets, remember
from recall_service.store.schema import LABELS, StoredBlock
from recall_service.store.secret_records import (
    INGEST,
    Reviewed,
    has_text,
    read_reviewed,
    record_catches,
    rules_stamp,
    write_reviewed,
)


def redact_blocks(
    settings: Settings, blocks: Sequence[StoredBlock], *, replies: Collection[str] = (), private: Sequence[str] = ()
) -> list[StoredBlock]:
    """`replies` are the ids of blocks that answer an ask for a secret. `private` are sections that were left out."""
    redactor, folder = load_redactor(settings), settings.memory_dir
    if not has_text(folder) and read_reviewed(folder).version != redactor.version:
        write_reviewed(folder, Reviewed(stamp=rules_stamp(settings), version=redactor.version))
    labels = set(filter(None, chain.from_iterable(map(attrgetter(*LABELS), blocks))))
    strings = list(dict.fromkeys([*labels, *private, *(block.text for block in blocks)]))
    found = {strings[number]: redacted for number, redacted in redactor.find(strings).items()}

    values = {value: kind for section in private for value, kind in values_in_private(section).items()}
    for text, redacted in found.items():
        values |= values_at(text, redacted.spans)
    texts, unsettled, catches = [], set(), set()
    for number, block in enumerate(blocks):
        text, spans = found.get(block.text, (block.text, []))
        if block.block_id in replies and (requested := secrets_in_reply(block.text)):
            values |= values_at(block.text, requested)
            spans = [*spans, *requested]
            text = replace_spans(block.text, spans)
            unsettled.add(number)
        texts.append(text)
        catches |= {(block.block_id, span.kind) for span in spans}
    remember(folder, values, INGEST)

    known = known_secrets(folder)
    repeats = spans_to_redact(known.find(texts))
    catches |= {(blocks[number].block_id, span.kind) for number, spans in repeats.items() for span in spans}
    settled = without(redactor, texts, {number: [] for number in unsettled} | repeats)
    clean_labels = {label: found[label].text for label in labels & found.keys()}
    record_catches(folder, catches)
    clean = [_with(block, settled.get(number, texts[number]), clean_labels) for number, block in enumerate(blocks)]
    return with_clear_branches(known, clean)


def with_clear_branches(known: KnownSecrets, blocks: Sequence[StoredBlock]) -> list[StoredBlock]:
    """A branch is the one label that is free text. No mask covers it, so it loses a known value of any source."""
    names = list({block.branch for block in blocks if block.branch})
    clear = {names[at]: replace_spans(names[at], as_spans(found)) for at, found in known.find(names).items()}
    return [msgspec.structs.replace(one, branch=clear[one.branch]) if one.branch in clear else one for one in blocks]


def as_spans(sightings: Iterable[Sighting]) -> list[Span]:
    return [Span(start, stop, secret.kind) for start, stop, secret in sightings]


def spans_to_redact(sightings: Mapping[int, Iterable[Sighting]]) -> dict[int, list[Span]]:
    """Of the known values, those that leave the stored text. The others are only masked."""
    spans = {number: as_spans(at for at in found if at.secret.source == INGEST) for number, found in sightings.items()}
    return {number: found for number, found in spans.items() if found}


def cleared(
    redactor: Redactor, known: KnownSecrets, blocks: Sequence[StoredBlock], spans: Mapping[int, list[Span]]
) -> dict[int, StoredBlock]:
    """By position, the new copies of the stored blocks that have such spans, or a known value in their branch."""
    copies = with_clear_branches(known, blocks)
    for at, text in without(redactor, [block.text for block in blocks], spans).items():
        copies[at] = msgspec.structs.replace(copies[at], text=text)
    return {at: copy for at, copy in enumerate(copies) if copy is not blocks[at]}


def without(redactor: Redactor, texts: Sequence[str], spans: Mapping[int, list[Span]]) -> dict[int, str]:
    """The texts at these positions, less those spans. They are redacted again: a replacement can make a rule match."""
    replaced = [replace_spans(texts[number], found) for number, found in spans.items()]
    return dict(zip(spans, redactor.redact(replaced), strict=True))


def _with(block: StoredBlock, text: str, labels: Mapping[str, str]) -> StoredBlock:
    fields = {name: labels[value] for name in LABELS if (value := getattr(block, name)) in labels} if labels else {}
    return msgspec.structs.replace(block, text=text, **fields) if fields or text != block.text else block
