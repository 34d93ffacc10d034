"""What is searched for. The index narrows it down by words, and then the text itself decides."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

from ccsync.claude.messages import Part
from ccsync.search.words import (
    as_words,
    changes_length,
    composed,
    folded,
    folded_character,
    humps,
    is_in_word,
    is_unspaced,
)

_WORD = re.compile(r"[^\x00-/:-@\[-`{-\x7f]+")  # as SQLite's `ascii` tokenizer has it
_SPACE = r"[*`]*+\s++[*`]*"  # people remember an answer without its Markdown
_MIN_PREFIX = 3  # a shorter word would be the start of too many others


class Found(NamedTuple):
    """A line, and where in it a term stands."""

    line: str
    start: int
    end: int


class Term:
    """A word or a phrase. It is found where a word or a part of an identifier begins, in any case and accents."""

    only_in_tool_calls = False

    def __init__(self, text: str, *, is_unfinished: bool = False) -> None:
        self.text = text
        self.words = _WORD.findall(as_words(text).lower())
        self._folded = folded(composed(text)).strip()
        self._pattern = re.compile(_SPACE.join(map(re.escape, self._folded.split())))
        self._longest = max(self._folded.split(), key=len, default="")
        ends_in_word = bool(self.words) and self._folded.endswith(self.words[-1])
        self.is_prefix = ends_in_word and (is_unfinished or len(self.words[-1]) >= _MIN_PREFIX)
        if len(self.words) > 1 and self.words[0].isdigit():  # 3.11 is also in python3.11
            self.words = self.words[1:]

    def phrase(self, *, whole_words: bool = False) -> str:
        """Returns it in the language of the index. Empty if it has no word, as `=>` has not."""
        if not self.words:
            return ""
        return f'"{" ".join(self.words)}"' + ("*" if self.is_prefix and not whole_words else "")

    @property
    def is_one_word(self) -> bool:
        """Whether all that the index finds for it is a match."""
        return self.words == [self._folded]

    def may_be_in(self, folded_text: str) -> bool:
        return bool(self._pattern.search(folded_text))

    def _is_number(self, text: str, found: re.Match[str]) -> bool:
        """Whether it is a number of several parts that follows a letter, as in v1.2."""
        return bool(re.match(r"[^\W\d]\d+\W", text[found.start() - 1 : found.end()]))

    def find(self, part: Part) -> Found | None:
        text = composed(part.text)
        plain, ends = folded(text), None
        if self._longest not in plain:  # far quicker than the pattern
            return None
        for found in self._pattern.finditer(plain):
            start, end = found.span()
            if not text.isascii() and changes_length(text):
                ends = ends or list(accumulate(len(folded_character(each)) for each in text))
                start, end = bisect_right(ends, start), bisect_left(ends, end) + 1
            begins_well = _is_boundary(plain, found.start()) or _is_hump(text, start) or self._is_number(plain, found)
            if begins_well and (self.is_prefix or _is_boundary(plain, found.end())):
                return _line_at(text, start, end)
        return None


class FileTerm(Term):
    """A file that a tool has read or changed, or that a command names. It is given by the end of its path."""

    only_in_tool_calls = True

    def __init__(self, path: str) -> None:
        path = folded(composed(path)).replace("\\", "/").strip("/")
        super().__init__(path)
        self.is_prefix = False
        pattern = re.escape(path).replace("/", r"[/\\]")
        self._in_path = re.compile(rf"(?:^|[/\\]){pattern}(?:$|[/\\])")
        self._in_command = re.compile(rf"""(?<![^\s/\\"'=<>(]){pattern}(?![^\s/\\"';:|&<>)])""")

    @property
    def is_one_word(self) -> bool:
        return False

    def find(self, part: Part) -> Found | None:
        if part.path:
            return Found(part.path, 0, 0) if self._in_path.search(folded(composed(part.path))) else None
        if part.tool in ("Bash", "PowerShell"):
            for line in part.text.split("\n"):
                if self._in_command.search(folded(composed(line))):
                    return Found(line, 0, 0)
        return None


def terms_of_line(line: str) -> list[Term]:
    """Returns the terms of a line that is being typed. Double quotes make a phrase, also before they are closed."""
    texts = [phrase or word for phrase, word in re.findall(r'"([^"]*)"?|(\S+)', line)]
    is_unfinished = not line.endswith((" ", '"'))
    if is_unfinished and len(texts) > 1 and re.fullmatch("[A-Za-z]", texts[-1]):
        texts, is_unfinished = texts[:-1], False  # it would take long, and narrow nothing down
    terms = [Term(text, is_unfinished=is_unfinished and text is texts[-1]) for text in texts]
    return [term for term in terms if folded(term.text).strip()]


def _is_boundary(text: str, position: int) -> bool:
    around = text[max(position - 1, 0) : position + 1]
    return len(around) < 2 or not all(map(is_in_word, around)) or any(map(is_unspaced, around))


def _is_hump(text: str, position: int) -> bool:
    return any(start == 1 for start, _ in humps(text[position - 1 : position + 50]))


def _line_at(text: str, start: int, end: int) -> Found:
    first, last = text.rfind("\n", 0, start) + 1, text.find("\n", end)
    return Found(text[first : len(text) if last < 0 else last], start - first, end - first)
