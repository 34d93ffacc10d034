"""Finds the sessions that have all the terms, best first, and the lines that show why."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice

from msgspec import Struct
from msgspec.structs import asdict

from ccsync.claude.messages import Part, Role
from ccsync.model.names import TRANSCRIPT
from ccsync.model.results import as_datetime
from ccsync.search.blocks import Rank
from ccsync.search.index import RANK_MASK, Copy, Index, block_of, document_id, number_of
from ccsync.search.query import Found, Term
from ccsync.search.words import composed, folded

# One match is worth half of its weight, and many come near all of it. So one in talk beats any number elsewhere.
_WEIGHTS = {Rank.PROMPT: 14, Rank.ANSWER: 12, Rank.SUBAGENT: 2.5, Rank.CALL: 2, Rank.OUTPUT: 1}
_TITLE_WEIGHT = 10
_WHOLE_WORD_BONUS = 0.25
_BEFORE, _LINE_LENGTH = 60, 240

_Documents = dict[int, list[int]]  # by copy


class Match(Struct, frozen=True):
    """A line that has a term, from `start` to `end`. A long one is cut down to the part around that."""

    role: Role
    tool: str
    subagent: bool
    time: str
    text: str
    start: int
    end: int


class Hit(Struct, frozen=True):
    """A session that was found."""

    id: str
    title: str
    project: str
    short_project: str
    branch: str
    machine: str
    last_used: datetime
    last_prompt: str
    version: str
    score: float
    matches: list[Match]


class Ranking:
    """One search of one index.

    The index gives each session's score by words alone. The text is then read, for the best first, and a session
    whose words turn out not to be the terms moves down or drops out.
    """

    def __init__(self, index: Index, terms: Sequence[Term], ids: Collection[str], since: float, lines: int) -> None:
        """`lines` is how many matches a hit shows at most."""
        self._index, self._terms, self._lines = index, terms, lines
        self._copies = {each.id: each for each in index.copies() if each.session_id in ids and each.active >= since}
        self._copies_by_block = index.copies_by_block()
        self._block = lru_cache(maxsize=32)(self._read_block)
        self._documents = [self._candidates(term) for term in terms]
        self._titled = [self._with_title(term) for term in terms]
        self._bonus = self._bonuses()

    def hits(self) -> Iterator[Hit]:
        queue: list[tuple[float, float, int]] = []
        for copy in self._copies.values():
            found = [documents.get(copy.id, []) for documents in self._documents]
            if score := self._score(copy.id, found):
                queue.append((-score, -copy.active, copy.id))
        heapq.heapify(queue)
        checked: dict[int, list[Match]] = {}
        while queue:
            negative_score, negative_active, copy_id = heapq.heappop(queue)
            if copy_id in checked:
                yield self._hit(self._copies[copy_id], -negative_score, checked.pop(copy_id))
                continue
            score, checked[copy_id] = self._checked(copy_id)
            if score:
                heapq.heappush(queue, (-score, negative_active, copy_id))

    def _candidates(self, term: Term) -> _Documents:
        documents = self._index.documents(term.phrase()) if term.words else self._by_reading_all(term)
        if term.only_in_tool_calls:
            documents = [each for each in documents if each & RANK_MASK == Rank.CALL]
        return self._by_copy(documents)

    def _by_reading_all(self, term: Term) -> list[int]:
        found = []
        for block in (block for block, copy in self._copies_by_block.items() if copy in self._copies):
            for number, (rank, parts) in enumerate(self._block(block)[0]):
                if any(term.may_be_in(folded(composed(part.text))) for part in parts):
                    found.append(document_id(block, number, rank))
        return found

    def _by_copy(self, documents: list[int]) -> _Documents:
        grouped = defaultdict(list)
        for document in documents:
            grouped[self._copies_by_block.get(block_of(document), 0)].append(document)
        return grouped

    def _with_title(self, term: Term) -> set[int]:
        likely = (copy for copy in self._copies.values() if term.may_be_in(folded(composed(copy.title))))
        return {copy.id for copy in likely if term.find(Part("user", copy.title))}

    def _bonuses(self) -> dict[int, float]:
        """Whole words count for more than their starts, and terms for more in one message, most of all in a row."""
        words = [term for term in self._terms if term.words and not term.only_in_tool_calls]
        phrases = [(term.phrase(whole_words=True), _WHOLE_WORD_BONUS) for term in words if term.is_prefix]
        if len(words) > 1:
            phrases.append((" AND ".join(term.phrase() for term in words), 0.5))
            phrases.append((" + ".join(term.phrase() for term in words), 1))
        bonus: dict[int, float] = defaultdict(float)
        for phrase, factor in phrases:
            for copy_id, documents in self._by_copy(self._index.documents(phrase)).items():
                bonus[copy_id] += factor * _weight(documents)
        return bonus

    def _score(self, copy_id: int, found: Sequence[list[int]]) -> float:
        """Returns 0 if a term is missing."""
        weights = [
            _weight(documents) + _TITLE_WEIGHT * (copy_id in titled)
            for documents, titled in zip(found, self._titled, strict=True)
        ]
        if not all(weights):
            return 0
        return sum(weights) + min(self._bonus.get(copy_id, 0), sum(weights))

    def _checked(self, copy_id: int) -> tuple[float, list[Match]]:
        """Reads the best documents of each term, until there are enough lines. Returns the score, and the lines."""
        remaining, lines_of_terms = [], []
        for term, by_copy in zip(self._terms, self._documents, strict=True):
            documents = sorted(by_copy.get(copy_id, ()), key=lambda each: (-(each & RANK_MASK), each))
            lines: dict[str, tuple[int, Match]] = {}
            false: set[int] = set()
            for tried, document in enumerate(documents):
                if max(len(lines), tried - len(false)) >= self._lines:
                    break
                matches = list(islice(self._matches(term, document), self._lines))
                for match in matches:
                    lines.setdefault(match.text, (document & RANK_MASK, match))
                if not matches:
                    false.add(document)
            remaining.append([each for each in documents if each not in false])
            lines_of_terms.append(list(lines.values()))
        return self._score(copy_id, remaining), self._best_lines(lines_of_terms)

    def _best_lines(self, lines_of_terms: list[list[tuple[int, Match]]]) -> list[Match]:
        """Returns the best line of each term, and then the best of the rest."""
        firsts = sorted((lines[0] for lines in lines_of_terms if lines), key=lambda line: -line[0])
        others = sorted((line for lines in lines_of_terms for line in lines[1:]), key=lambda line: -line[0])
        distinct: dict[str, Match] = {}
        for _, match in (*firsts, *others):
            distinct.setdefault(match.text, match)
        return list(distinct.values())[: self._lines]

    def _matches(self, term: Term, document: int) -> Iterator[Match]:
        documents, file_name = self._block(block_of(document))
        rank, parts = documents[number_of(document)]
        is_subagents = rank == Rank.SUBAGENT or (file_name != TRANSCRIPT and "/tool-results/" not in file_name)
        for part in parts:
            if found := term.find(part):
                yield Match(part.role, part.tool, is_subagents, part.time, *_cut(found))

    def _read_block(self, block: int) -> tuple[list[tuple[Rank, list[Part]]], str]:
        contents, file_name = self._index.block(block)
        return contents.documents(), file_name

    def _hit(self, copy: Copy, score: float, matches: list[Match]) -> Hit:
        about = asdict(self._index.about(copy.id))
        return Hit(copy.session_id, last_used=as_datetime(copy.active), score=round(score, 2), matches=matches, **about)


def _weight(documents: list[int]) -> float:
    if not documents:
        return 0
    counts = Counter([document & RANK_MASK for document in documents])
    return sum(_WEIGHTS[Rank(rank)] * count / (count + 1) for rank, count in counts.items())


def _cut(found: Found) -> Found:
    """Returns a line without its indent, and of a long one the part around the term."""
    line, start, end = found
    first = min(len(line) - len(line.lstrip()), start)
    if len(line) - first > _LINE_LENGTH:
        first = max(first, start - _BEFORE)
    text = line[first : first + _LINE_LENGTH].rstrip().translate({ord("\t"): " ", ord("\n"): " ", ord("\r"): " "})
    return Found(text, start - first, min(end - first, len(text)))
