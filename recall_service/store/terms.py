"""Search words that Lance's code analyzer cannot make. Chunks and queries both go through here."""

import re

import pyarrow as pa
import pyarrow.compute as pc

HASH_PREFIX_CHARS = 7
# Han, kana and Hangul run on without spaces, so they are matched by overlapping pairs.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_BESIDE_UNSPACED = re.compile(rf"(?<=[{_UNSPACED}])[0-9A-Za-z_]+|\b[0-9A-Za-z_]+(?=[{_UNSPACED}])")
_HASH = re.compile(rf"(?<![0-9A-Za-z])([0-9a-f]{{{HASH_PREFIX_CHARS}}})[0-9a-f]{{0,57}}(?![0-9A-Za-z])")
_HAS_TERMS = f"[0-9a-f]{{{HASH_PREFIX_CHARS}}}|[{_UNSPACED}]"


def extra_terms(text: str, *, query: bool = False) -> str:
    terms = _HASH.findall(text)
    if not text.isascii() and (runs := _UNSPACED_RUN.findall(text)):
        terms += _BESIDE_UNSPACED.findall(text)
        for run in runs:
            terms += [run[at : at + 2] for at in range(len(run) - 1)]
            if len(run) == 1 or not query:
                terms += run
    return " ".join(terms)


def extra_terms_column(texts: pa.Array) -> pa.Array:
    """`extra_terms` of each text. Most have none, and Arrow rules those out many times faster than `re`."""
    likely = pc.match_substring_regex(texts, _HAS_TERMS)
    found = pa.array([extra_terms(text) for text in texts.filter(likely).to_pylist()], pa.string())
    return pc.replace_with_mask(pa.repeat("", len(texts)), likely, found)
