"""Brings a text and a query into the one form in which they are compared."""

import re
import unicodedata
from functools import cache

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ACCENTS = re.compile("[\u0300-\u036f\u200c\u200d\ufe00-\ufe0f]")
_LOOK_ALIKES = str.maketrans("øłđħ\u0131\u2018\u2019\u201c\u201d", "oldhi''\"\"")
# These scripts put no spaces between words, and Korean none before a particle. So each character counts as a word.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "THAI", "LAO", "KHMER", "MYANMAR")
# The capital that begins a later word of an identifier, and the rest of that identifier.
HUMP = re.compile(r"([A-Z])(?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]))(?=([A-Za-z0-9]{2,40})(?![A-Za-z0-9]))")


def composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Returns a composed text without case and accents."""
    return (text if text.isascii() else _NOT_ASCII.sub(_folded_run, text)).lower()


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


def as_indexed(text: str) -> str:
    """Returns the words of a text, and then the later parts of its identifiers: `UserById` of `getUserById`."""
    humps = sorted(map("".join, set(HUMP.findall(text))))
    return " ".join([as_words(text), *humps])
