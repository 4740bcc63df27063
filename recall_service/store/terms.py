"""Search words that Lance's code analyzer cannot make. Chunks and queries both go through here."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from recall_service.store.word_forms import MAY_HAVE_FORMS, text_terms

HASH_PREFIX_CHARS = 7
# Han, kana and Hangul run on without spaces, so they are matched by overlapping pairs.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_BESIDE_UNSPACED = re.compile(rf"(?<=[{_UNSPACED}])[0-9A-Za-z_]+|\b[0-9A-Za-z_]+(?=[{_UNSPACED}])")
# It looks back only after a first character, which `re` can skip ahead to.
_HASH = re.compile(rf"([0-9a-f](?<![0-9A-Za-z].)[0-9a-f]{{{HASH_PREFIX_CHARS - 1}}})[0-9a-f]{{0,57}}(?![0-9A-Za-z])")
# The analyzer stems before it drops accents, so `résumé` and `resume` would never meet.
_ACCENTED = "\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017f\u0300-\u036f"
_ACCENTED_WORD = re.compile(f"(?<![A-Za-z])[A-Za-z]{{0,40}}+[{_ACCENTED}][A-Za-z{_ACCENTED}]*")
_ACCENTS = re.compile("[\u0300-\u036f]")
_HAS_TERMS = f"(?:^|[^0-9A-Za-z])[0-9a-f]{{{HASH_PREFIX_CHARS}}}|[{_UNSPACED}{_ACCENTED}]"


def folded(text: str) -> str:
    """In lower case, and without accents."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", text.lower()))


def extra_terms(text: str, *, query: bool = False) -> str:
    terms = _HASH.findall(text)
    if text.isascii():
        return " ".join(terms)
    terms += map(folded, _ACCENTED_WORD.findall(" ".join(word for word in text.split() if not word.isascii())))
    if runs := _UNSPACED_RUN.findall(text):
        terms += _BESIDE_UNSPACED.findall(text)
        for run in runs:
            terms += [run[at : at + 2] for at in range(len(run) - 1)]
            if len(run) == 1 or not query:
                terms += run
    return " ".join(terms)


def extra_terms_column(texts: pa.Array) -> pa.Array:
    """Each text's extra terms and word forms. Most have none, and Arrow rules those out many times faster than `re`."""
    chosen = pc.match_substring_regex(texts, f"{_HAS_TERMS}|{MAY_HAVE_FORMS}")
    likely = texts.filter(chosen)
    found = [
        " ".join(filter(None, [extra_terms(text), *(text_terms(text) if has_forms else ())]))
        for text, has_forms in zip(
            likely.to_pylist(), pc.match_substring_regex(likely, MAY_HAVE_FORMS).to_pylist(), strict=True
        )
    ]
    return pc.replace_with_mask(pa.repeat("", len(texts)), chosen, pa.array(found, pa.string()))
