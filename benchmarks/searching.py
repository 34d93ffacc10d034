"""The rounds of the search benchmark."""

from pathlib import Path

from benchmarks.homes import Home, cold_home, one_new_turn
from benchmarks.rounds import Round

BUILD = "building the index"
COMMON = "a word in every session"
AFTER_A_TURN = "a rare word, after a new turn"
QUERIES = {
    "a rare word": "Mersenne",
    "a phrase of common words": "return the self",
    "a path": "src/login.py",
    "no match": "stale mutex",
    COMMON: "self",
}
STEPS = [*QUERIES, AFTER_A_TURN]
_REPEATS = 3


def with_ccsync(source: Path) -> Round:
    home = cold_home(source)
    yield BUILD, home.run("ccsync", "search", "--all", "self")
    yield from _searches(home, "ccsync", "search", "--all")


def with_ripgrep(source: Path) -> Round:
    yield from _searches(Home(source), "rg", "-il", ".claude/projects", "-Fe")


def _searches(home: Home, *command: str) -> Round:
    for _ in range(_REPEATS):
        for step, query in QUERIES.items():
            yield step, home.run(*command, query, good_exits=(0, 1))
    with one_new_turn(home):
        yield AFTER_A_TURN, home.run(*command, QUERIES["a rare word"])


def first_backup(source: Path, store: Path) -> Round:
    home = cold_home(source)
    home.run("ccsync", "remote", "add", "backup", store.as_uri())
    yield BUILD, home.run("ccsync", "push", "backup", "--all", "-q")


def index_bytes(source: Path) -> int:
    Home(source).run("ccsync", "search", "--all", "self")
    return sum(path.stat().st_size for path in source.rglob("search.db"))
