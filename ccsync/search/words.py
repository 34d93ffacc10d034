"""Brings a text and a query into the one form in which they are compared."""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import cache

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ACCENTS = re.compile("[\u0300-\u036f\u200c\u200d\ufe00-\ufe0f]")
_LOOK_ALIKES = str.maketrans("øłđħ\u0131\u2018\u2019\u201c\u201d", "oldhi''\"\"")
# These scripts put no spaces between words, and Korean none before a particle. So each character counts as a word.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "THAI", "LAO", "KHMER", "MYANMAR")
_CASES = bytes.maketrans(
    (string.ascii_lowercase + string.digits + string.ascii_uppercase).encode(), b"a" * 36 + b"A" * 26
)
# In a text that is reduced to its cases, these end in the capital of an identifier's later word. They start with plain
# letters because the search for those is several times as fast as that for a class.
_HUMPS = [re.compile(rb"aA(?=([Aa]{2,40}+)(?![Aa]))"), re.compile(rb"AAA*+(?=(a[Aa]{1,39}+)(?![Aa]))")]


def composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Returns a composed text without case and accents."""
    return (text if text.isascii() else _NOT_ASCII.sub(_folded_run, text)).lower()


def changes_length(text: str) -> bool:
    """Whether folding moves any character of a text."""
    return any(len(folded_character(each)) != 1 for run in _NOT_ASCII.findall(text) for each in run)


def _folded_run(run: re.Match[str]) -> str:
    return "".join(map(folded_character, run[0]))


@cache
def folded_character(character: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", character).casefold())
    return unicodedata.normalize("NFC", bare).translate(_LOOK_ALIKES)


def is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)


def is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


def as_words(text: str) -> str:
    """Returns a text for SQLite's `ascii` tokenizer, which leaves all outside ASCII to its caller."""
    return text if text.isascii() else _NOT_ASCII.sub(_words_of_run, composed(text))


def _words_of_run(run: re.Match[str]) -> str:
    return "".join(map(_words_of_character, run[0]))


@cache
def _words_of_character(character: str) -> str:
    pieces = []
    for each in folded_character(character):
        if not is_in_word(each):
            pieces.append(" ")
        else:
            pieces.append(f" {each} " if is_unspaced(each) else each)
    return "".join(pieces)


def humps(text: str) -> list[tuple[int, int]]:
    """Returns where the later parts of identifiers stand: `UserById` and `ById` of `getUserById`."""
    cases = text.encode("ascii", "replace").translate(_CASES)
    return [(found.end() - 1, found.end(1)) for pattern in _HUMPS for found in pattern.finditer(cases)]


def as_indexed(texts: Sequence[str]) -> str:
    """Returns the words of the texts, and then the later parts of their identifiers."""
    words = "\n".join(map(as_words, texts))
    return " ".join([words, *sorted({words[start:end] for start, end in humps(words)})])
