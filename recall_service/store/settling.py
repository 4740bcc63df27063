"""What to store when a block is offered and the memory has a copy of it."""

import re
from difflib import SequenceMatcher

from msgspec.structs import replace

from recall_service.store.precedence import precedence, replaces
from recall_service.store.schema import DROPPED, IMPORTED, LABELS, LOCAL, PULLED, TITLE, StoredBlock, checksum

REDACTED = "[REDACTED]"
CLAIM = {PULLED: 0, IMPORTED: 1, LOCAL: 2}
_WORDS = re.compile(r"\s+|\S+")


def settle(kept: StoredBlock, offered: StoredBlock) -> StoredBlock:
    """Of two stored copies, the one that wins, under the strongest claim that this host has to the block."""
    if not replaces(offered, kept):
        return _claimed(kept, kept, offered)
    if (offered.scrubbed, offered.edition) != (kept.scrubbed, kept.edition):
        return replace(_claimed(offered, kept, offered), source_digest=offered.source_digest or kept.source_digest)
    # Only a scrub or a correction may change whose session, project or host a block is filed under.
    return _claimed(replace(kept, text=offered.text, revision=offered.revision, remote=offered.remote), kept, offered)


def settle_reads(first: StoredBlock, second: StoredBlock) -> StoredBlock:
    """Of two copies that were both just read from transcripts."""
    filed, other = (second, first) if _takes_opening(second, first) else (first, second)
    latest = max(filed, other, key=lambda block: (block.scrubbed, block.revision))
    content = {name: getattr(latest, name) for name in ("text", "source_digest", "revision", "scrubbed")}
    return _claimed(replace(filed, **content), filed, other)


def correct(kept: StoredBlock, read: StoredBlock) -> StoredBlock:
    """A stored copy as it stands once its transcript was read again. A change is a new edition."""
    same_source = read.session_id == kept.session_id or _takes_opening(read, kept) or _was_inline(read, kept)
    if not same_source or CLAIM[read.origin] < CLAIM[kept.origin] or read.revision < kept.revision:
        is_later = precedence(read)[:2] > precedence(kept)[:2]
        return settle(kept, replace(read, edition=kept.edition)) if is_later else _claimed(kept, kept, read)
    if read.scrubbed > kept.scrubbed:
        return read
    is_edit = _is_edit(kept, read)
    # Two hosts that share a transcript may name its project differently, and must not correct each other for ever.
    refiled = read.host == kept.host or not kept.edition or read.session_id != kept.session_id
    if kept.block_type == DROPPED:
        refiled = is_edit
    new = replace(
        _with_known_labels(read, kept) if refiled else replace(kept, origin=read.origin, cwd=read.cwd, remote=None),
        text=_keeping_redactions(kept, read.text) if is_edit else kept.text,
        source_digest=read.source_digest,
        **{name: getattr(kept, name) for name in ("scrubbed", "revision", "edition")},
    )
    if new.text != kept.text and read.revision > kept.revision:
        return replace(new, revision=read.revision)
    return new if checksum(new) == checksum(kept) else replace(new, edition=kept.edition + 1)


def shares_unnamed(read: StoredBlock, owner: StoredBlock) -> bool:
    """Whether its session repeats a block of another that it does not name as its parent."""
    return owner.session_id not in (read.session_id, read.parent_session_id)


def withdraws_text(old: StoredBlock, new: StoredBlock) -> bool:
    """Whether the old copy holds words that were taken out on purpose, and so must leave the disk."""
    # Some agents write a new title at every turn, so the writer lets old titles wait.
    is_edited = new.edition > old.edition and old.block_type != TITLE and old.text not in new.text
    return new.scrubbed > old.scrubbed or is_edited


def _takes_opening(block: StoredBlock, owner: StoredBlock) -> bool:
    """An opening belongs to the parent. A fork of a fork does not name the first session, which names nobody."""
    from_fork = owner.parent_session_id is not None and block.session_id != owner.session_id
    return from_fork and (block.session_id == owner.parent_session_id or block.parent_session_id is None)


def _was_inline(read: StoredBlock, kept: StoredBlock) -> bool:
    """A subagent's turn that an earlier reader, which did not know of subagents, filed under its parent."""
    is_subagents = bool(read.subagent and read.parent_turn_id)
    return is_subagents and kept.subagent is None and kept.session_id == read.parent_session_id


def _claimed(content: StoredBlock, kept: StoredBlock, offered: StoredBlock) -> StoredBlock:
    owner = max(kept, offered, key=lambda block: CLAIM[block.origin])
    cwd = content.cwd if content.origin == owner.origin and content.cwd else owner.cwd
    # A pulled block belongs to the remote whose words it has, so that those go to no other.
    remote = content.remote if content.origin == owner.origin == PULLED else owner.remote
    return replace(content, origin=owner.origin, remote=remote, cwd=cwd, source_digest=owner.source_digest)


def _with_known_labels(read: StoredBlock, kept: StoredBlock) -> StoredBlock:
    """What a scrub took out stays out, and what only a checkout that is since gone could tell is kept."""
    labels = {name: getattr(read, name) or getattr(kept, name) for name in ("root", "subfolder")}
    labels |= {"host": kept.host, "author": kept.author or read.author}
    if read.session_id == kept.session_id:
        labels |= _known_place(read, kept)
    labels |= {name: value for name in LABELS if kept.scrubbed and REDACTED in (value := getattr(kept, name) or "")}
    return replace(read, **labels)


def _known_place(read: StoredBlock, kept: StoredBlock) -> dict[str, str | None]:
    """The folder may be gone, or hold another repository today. Exclusions go by the one that it held then."""
    # Format 1 had no column for the repository, and named the project after it.
    repository = kept.repository or (kept.project if "/" in kept.project and kept.project != read.project else None)
    is_another = repository and read.repository not in (None, repository)
    lost_its_owner = "/" in kept.project and "/" not in read.project
    project = kept.project if is_another or lost_its_owner else read.project
    return {"project": project, "repository": repository or read.repository}


def _is_edit(kept: StoredBlock, read: StoredBlock) -> bool:
    if kept.source_digest is None:  # This host has not read it before, so it cannot tell an edit from a stale copy.
        return not kept.scrubbed and (read.host == kept.host or read.revision > kept.revision)
    return read.source_digest != kept.source_digest


def _keeping_redactions(kept: StoredBlock, edited: str) -> str:
    """The transcript still holds what a scrub or an earlier rule took out, and reading it must not bring that back."""
    if not kept.scrubbed and edited.count(REDACTED) >= kept.text.count(REDACTED):
        return edited
    old, new = _WORDS.findall(kept.text), _WORDS.findall(edited)
    unseen = {word for word in set(new) - set(old) if not word.isspace() and REDACTED not in word}
    parts, suspects = [], set()
    for _, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        before, after = old[old_start:old_end], new[start:end]
        covered = [REDACTED in word for word in before if not word.isspace()]
        if after and covered and all(covered) and REDACTED not in "".join(after):
            parts += before
        else:
            parts += after
        if kept.scrubbed and any(covered):
            suspects |= unseen.intersection(after)
    return "".join(REDACTED if word in suspects else word for word in parts)
