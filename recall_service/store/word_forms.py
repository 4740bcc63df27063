"""Words that the text's analyzer, which is made for code and English, would break or leave inflected.

Each is stored as a made-up search word, which that analyzer passes through whole.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import lance
import xxhash

_BY_SCRIPT = {"Russian": "\u0400-\u04ff", "Greek": "\u0370-\u03ff", "Arabic": "\u0620-\u064a", "Tamil": "\u0b80-\u0bff"}
# Languages in Latin letters show in small words that English and code seldom use. A wrong guess only adds terms.
_BY_SMALL_WORDS = {
    "German": "und|nicht|der|die|das|ist|wird|mit|für|auf|wir|ein|eine|sind",
    "French": "les|des|une|est|pas|pour|dans|avec|nous|sont|le|du",
    "Spanish": "los|las|una|que|para|por|está|el|se|con",
    "Portuguese": "não|uma|para|que|são|dos|das|foi|em",
    "Italian": "della|delle|che|gli|sono|una|il|di|è|nel",
    "Dutch": "het|een|niet|van|zijn|wordt|voor",
    "Swedish": "och|att|inte|är|för|som",
    "Danish": "og|ikke|til|det|af",
    "Norwegian": "og|ikke|til|det|av",
    "Finnish": "että|ei|kun|mutta|ovat|ja|oli",
    "Turkish": "bir|için|ve|değil|ile|bu",
    "Hungarian": "egy|nem|hogy|és|volt",
    "Romanian": "și|în|este|pentru|sunt",
}
# Thai, Lao, Burmese and Khmer put no spaces between words, and ICU has dictionaries of them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_SCRIPTS = {language: re.compile(f"[{letters}]+") for language, letters in _BY_SCRIPT.items()}
_SMALL_WORDS = {language: frozenset(words.split("|")) for language, words in _BY_SMALL_WORDS.items()}
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_LATIN_WORD = re.compile("[a-z\u00df-\u024f]{3,40}")
_SYMBOL_NAME = re.compile(
    r"\b(?:[a-z]{1,10}\+\+|[cfjq]#)(?![\w+#])|(?:(?<![\w./)\]])|(?<=\basp)|(?<=\bado)|(?<=\bvb))\.net\b"
)
_UNCHANGED = {"ascii_folding": False, "remove_stop_words": False}

MAY_HAVE_FORMS = "|".join(
    [
        f"[{''.join(_BY_SCRIPT.values())}{_UNSPACED}]",
        r"[A-Za-z]\+\+|[CFJQcfjq]#|\.(?:NET|[Nn]et)\b",
        f" (?:{'|'.join(_BY_SMALL_WORDS.values())}) ",
    ]
)
"""For RE2, which rules most texts out many times faster than `re`."""
LATIN_LANGUAGES = tuple(_BY_SMALL_WORDS)
FEW_WORDS = 20


class Form(NamedTuple):
    word: str
    stem: str
    term: str


def text_terms(text: str) -> list[str]:
    lowered = text.lower()
    languages = latin_languages(lowered)
    return [*map(language_term, languages), *(form.term for form in word_forms(lowered, languages))]


def latin_languages(lowered: str) -> list[str]:
    """In a long text one such word is more likely a name in code."""
    spaced = set(lowered.split())
    needed = 1 if len(spaced) < FEW_WORDS else 2
    return [language for language, small in _SMALL_WORDS.items() if len(small & spaced) >= needed]


def word_forms(lowered: str, latin_languages: Iterable[str]) -> Iterator[Form]:
    """A word in Latin letters gets a form in each of these languages."""
    marked = (word for word in lowered.split() if "#" in word or "++" in word or ".net" in word)
    for name in _SYMBOL_NAME.findall(" ".join(marked)):
        yield Form(name, name, _term(name))
    for language in latin_languages:
        yield from _stemmed(_LATIN_WORD.findall(lowered), language)
    if lowered.isascii():
        return
    for language, script in _SCRIPTS.items():
        yield from _stemmed(script.findall(lowered), language)
    if runs := _UNSPACED_RUN.findall(lowered):
        for token in lance.tokenize(" ".join(runs), base_tokenizer="icu", stem=False, **_UNCHANGED):
            yield Form(token.text, token.text, _term(token.text))


def language_term(language: str) -> str:
    """Stands in every text of that language, so that a query can tell which ones the memory holds."""
    return _term(language)


def _stemmed(words: list[str], language: str) -> Iterator[Form]:
    if words:
        options = {"base_tokenizer": "whitespace", "language": language, "stem": True, "max_token_length": None}
        for word, token in zip(words, lance.tokenize(" ".join(words), **options, **_UNCHANGED), strict=False):
            yield Form(word, token.text, _term(f"{language} {token.text}"))


def _term(text: str) -> str:
    """It ends in a digit, so no stemmer shortens it."""
    return f"w{xxhash.xxh3_64_intdigest(text.encode()) >> 24:x}0"
