"""What each tool does in one round. A round starts from nothing, and yields each timed step under its name."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import corpus
from benchmarks.homes import Home, new_turns, one_new_turn
from benchmarks.measure import Sample

Round = Iterator[tuple[str, Sample]]

FIRST_BACKUP = "first backup"
FIRST_PUSH = "first push"
FIRST_PULL = "first pull"
NOTHING_NEW = "nothing new"
ONE_NEW_TURN = "one new turn"
RESTORE = "full restore"
HELP = "`--help`"
COLD_LIST = "`list --all`, cold"
WARM_LIST = "`list --all`, warm"
HOOK = "the hook after a turn"
FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))


def ccsync_store(source: Home, fresh: Home, url: str) -> Round:
    push = ("ccsync", "push", "backup", "--all", "-q")
    source.run("ccsync", "remote", "add", "backup", url)
    yield FIRST_BACKUP, source.run(*push)
    yield NOTHING_NEW, source.run(*push)
    with one_new_turn(source) as turn:
        yield ONE_NEW_TURN, source.run(*push)
    fresh.run("ccsync", "remote", "add", "backup", url)
    yield RESTORE, fresh.run("ccsync", "pull", "backup", "--all", "-q")
    fresh.check_has_files_of(source)
    fresh.check_has_turn(turn)


def restic_store(source: Home, fresh: Home, repository: str) -> Round:
    restic = ("restic", "--quiet", "--repo", repository)
    sessions = source.path / ".claude"
    source.run(*restic, "init")
    yield FIRST_BACKUP, source.run(*restic, "backup", sessions)
    yield NOTHING_NEW, source.run(*restic, "backup", sessions)
    with one_new_turn(source) as turn:
        yield ONE_NEW_TURN, source.run(*restic, "backup", sessions)
    yield RESTORE, fresh.run(*restic, "restore", f"latest:{sessions}", "--target", fresh.path / ".claude")
    fresh.check_has_files_of(source)
    fresh.check_has_turn(turn)


def floor_store(source: Home, fresh: Home, url: str) -> Round:
    store = (url, fresh.path / "key")
    yield FIRST_BACKUP, source.run(*FLOOR, "backup", source.path / ".claude", *store)
    yield NOTHING_NEW, source.run(*FLOOR, "look", source.path / ".claude", *store)
    yield RESTORE, fresh.run(*FLOOR, "restore", fresh.path / ".claude", *store)
    fresh.check_has_files_of(source)


def repeated_pushes(source: Home, desktop: Home, push: list[str], repeats: int) -> Round:
    yield FIRST_PUSH, source.run(*push)
    desktop.check_has_files_of(source)
    for _ in range(repeats):
        yield NOTHING_NEW, source.run(*push)
    with new_turns(source) as take_turn:
        for _ in range(repeats):
            turn = take_turn()
            yield ONE_NEW_TURN, source.run(*push)
            desktop.check_has_turn(turn)


def push_then_pull(source: Home, desktop: Home, fresh: Home, push: list[str], pull: list[str]) -> Round:
    yield FIRST_PUSH, source.run(*push)
    desktop.check_has_files_of(source)
    yield FIRST_PULL, fresh.run(*pull)
    fresh.check_has_files_of(source)


def listings(source: Home) -> Round:
    yield COLD_LIST, source.run("ccsync", "list", "--all")
    yield WARM_LIST, source.run("ccsync", "list", "--all")


def quick_commands(source: Home, repeats: int = 5) -> Round:
    source.run("ccsync", "list", "--all")
    for _ in range(repeats):
        yield HELP, source.run("ccsync", "--help")
        yield WARM_LIST, source.run("ccsync", "list", "--all")


def hook_after_a_turn(source: Home, repeats: int = 5) -> Round:
    event = {"hook_event_name": "Stop", "transcript_path": str(corpus.transcripts(source.path)[0])}
    source.run("ccsync", "hooks", "install")
    source.run("ccsync", "pause")  # the first push of everything would slow the hook
    try:
        source.run("ccsync", "run-hook", feed=json.dumps(event).encode())  # it starts the service
        for _ in range(repeats):
            time.sleep(1)
            yield HOOK, source.run("ccsync", "run-hook", feed=json.dumps(event).encode())
    finally:
        source.run("ccsync", "hooks", "uninstall")


def pack_then_unpack(source: Home, fresh: Home, bundle: Path) -> Round:
    yield "`pack`", source.run("ccsync", "pack", "--all", "-o", bundle, "--allow-secrets")
    yield "`unpack`", fresh.run("ccsync", "unpack", bundle, "--all")
    fresh.check_has_files_of(source)
