"""Stores that have had many thousands of turns pushed to them, against new stores with the same sessions."""

import contextlib
import os
import random
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

import ccsync
from benchmarks import corpus
from benchmarks.homes import PASSPHRASE, Home, NewTurn, cold_home, empty_home, generated_once
from benchmarks.measure import BenchmarkError
from benchmarks.records import source_text
from benchmarks.report import Row, against_peer
from benchmarks.rounds import ONE_NEW_TURN, Round
from ccsync.endpoints.finder import Endpoints
from ccsync.kinds.code.item import Code
from ccsync.profile import Profile
from ccsync.store.store import Store
from ccsync.store.versions import object_names
from ccsync.store.writer import StoreWriter
from tests.rigs.computer import bare_environment, environment
from tests.rigs.delay import delay_proxy
from tests.rigs.seaweed import seaweed

if TYPE_CHECKING:
    from benchmarks.groups import Bench

SESSIONS = 100
NEW_STORE = "ccsync, new store"
A_TURN_BEHIND = "a turn behind"
NO_CACHE = "a turn behind, with no cache"
_SINGLE_PUSHES = 50  # the last turns go one by one, which leaves the log and the chain of code as daily use does
_WORK_FILE = "work.py"
_GIT_CONFIG = "[user]\nname = Benchmark\nemail = benchmark@example.com\n[gc]\nauto = 0\n"


def one_turn(bench: "Bench", turns: int = 10_000) -> list[Row]:
    if bench.peers_only:
        return []
    folder = generated_once(bench.scratch / f"store-{turns}", partial(_generate, turns=turns, with_code=False))
    laptop = cold_home(folder / "home")
    for remote, store in (("old", folder / "store"), ("new", bench.empty_store())):
        laptop.run("ccsync", "remote", "add", remote, store.as_uri())
        laptop.run("ccsync", "push", remote, "--all", "-q")

    def push(remote: str) -> Round:
        corpus.append_turn(corpus.transcripts(laptop.path)[0])
        yield ONE_NEW_TURN, laptop.run("ccsync", "push", remote, "--all", "-q")

    results = bench.take_turns({"ccsync": partial(push, "old"), NEW_STORE: partial(push, "new")}, runs=5 * bench.runs)
    return against_peer(f"A folder after {turns:,} turns", results, NEW_STORE, {ONE_NEW_TURN: 1.5})


def resume(bench: "Bench", turns: int = 20_000) -> list[Row]:
    if bench.peers_only:
        return []
    folder = generated_once(bench.scratch / f"store-{turns}-code", partial(_generate, turns=turns, with_code=True))
    with seaweed(bench.work) as server, delay_proxy(server.port) as port:
        laptop = cold_home(folder / "home", server.env)
        urls = {"old": f"s3://{server.bucket}/old", "new": f"s3://{server.bucket}/new"}
        _upload(folder, urls["old"], server.env)
        desktops = {}
        for name, url in urls.items():
            laptop.run("ccsync", "remote", "add", name, url)
            laptop.run("ccsync", "push", name, "--all", "--code", "-q")
            desktops[name] = _desktop(bench.work / name, folder, url, server.env)
            desktops[name].env["AWS_ENDPOINT_URL"] = server.endpoint_url.replace(f":{server.port}", f":{port}")

        def resumes(name: str) -> Round:
            desktop = desktops[name]
            for step in (A_TURN_BEHIND, NO_CACHE):
                turn = _work(laptop.path, corpus.transcripts(laptop.path)[0])
                laptop.run("ccsync", "push", name, "--all", "--code", "-q")
                if step == NO_CACHE:
                    shutil.rmtree(desktop.path / ".cache")
                yield step, desktop.run(*_in_project(desktop), "ccsync", "resume", "--from", name, "--code", "--json")
                desktop.check_has_turn(turn)
                if len({(_project(home.path) / _WORK_FILE).read_bytes() for home in (laptop, desktop)}) > 1:
                    raise BenchmarkError(f"the edit did not arrive in {desktop.path}")

        tools = {"ccsync": partial(resumes, "old"), NEW_STORE: partial(resumes, "new")}
        results = bench.take_turns(tools, runs=3 * bench.runs)
    group = f"`resume --code` from S3 at 40 ms after {turns:,} turns"
    return against_peer(group, results, NEW_STORE, {A_TURN_BEHIND: 1.2, NO_CACHE: None})


def _generate(folder: Path, turns: int, with_code: bool) -> None:
    """Writes a home and its store. A push takes a turn of each session, so that this lasts minutes and not hours."""
    home = Home(folder / "home")
    corpus.generate(home.path, SESSIONS, total_bytes=SESSIONS * 20_000, projects=1)
    transcripts = corpus.transcripts(home.path)
    if with_code:
        _make_repository(home, folder / "origin.git")
    home.run("ccsync", "remote", "add", "kept", (folder / "store").as_uri())
    with _as_user(home.path):
        for _ in range(2):
            _work(home.path, transcripts[0])
            ccsync.push("kept", all=True, code=with_code)
        for _ in range(turns // SESSIONS):
            for transcript in transcripts:
                corpus.append_turn(transcript)
            ccsync.push("kept", all=True, no_code=True)
            if with_code:
                _add_earlier_snapshots(SESSIONS)
        for _ in range(_SINGLE_PUSHES):
            _work(home.path, transcripts[0])
            ccsync.push("kept", all=True, code=with_code)


def _add_earlier_snapshots(count: int) -> None:
    """Stores the last snapshot again under earlier stamps. Taking each with git would last over an hour."""
    with _kept_store() as (endpoints, store):
        (head,) = (item for item in store.catalog.heads if isinstance(item, Code))
        *_, base, link = store.catalog.links_to_build_on(head)
        copies = []
        for age in range(1, count + 1):
            stamps = {clone: replace(stamp, time=stamp.time - age) for clone, stamp in head.stamps.items()}
            copies.append(replace(link, stamps=stamps, builds_on=base.version))
        if any(isinstance(result, Exception) for result in StoreWriter(store).add(store.scan(), copies, endpoints.ui)):
            raise BenchmarkError("a snapshot could not be stored")


def _upload(folder: Path, url: str, env: dict[str, str]) -> None:
    """Copies the kept store to a bucket, without the bundles that no head needs: `resume` never asks for those."""
    with _as_user(folder / "home", env):
        Home(folder / "home").run("ccsync", "remote", "add", "kept", (folder / "store").as_uri())
        with _kept_store() as (endpoints, store):
            needed = object_names(link for head in store.catalog.heads for link in store.catalog.chain_of(head))
            names = ["store.json", *(f"bundles/{name}" for name in needed)]
            names += [f"{area}/{name}" for area in ("keys", "log") for name in store.backend.sizes(area)]
            objects = [(name, (folder / "store" / name).read_bytes()) for name in names]
            bucket = endpoints.find_store(url).backend()
            bucket.get(["store.json"])  # it tries a failed request again only once the server has answered
            bucket.put(objects)


@contextlib.contextmanager
def _kept_store() -> Iterator[tuple[Endpoints, Store]]:
    with Endpoints(Profile()) as endpoints:
        yield endpoints, endpoints.find_store("kept").open()


@contextlib.contextmanager
def _as_user(home: Path, env: dict[str, str] | None = None) -> Iterator[None]:
    """Has this process act as that home's user."""
    own = {"CCSYNC_PASSPHRASE": PASSPHRASE, "PATH": os.environ["PATH"]}
    with environment(bare_environment(home) | own | (env or {})), contextlib.chdir(home):
        yield


def _make_repository(home: Home, origin: Path) -> None:
    project, rng = _project(home.path), random.Random(0)
    (home.path / ".gitconfig").write_text(_GIT_CONFIG, encoding="utf-8")
    for number in range(100):
        (project / f"module_{number}.py").write_text(source_text(rng, 5000), encoding="utf-8")
    git = partial(home.run, "git", "-C", project)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--message=Begin")
    git("init", "--bare", "--initial-branch=main", origin)
    git("remote", "add", "origin", origin.as_uri())
    git("push", "--set-upstream", "origin", "main")
    (project / "draft.py").write_text(source_text(rng, 100_000), encoding="utf-8")  # enough to be worth a chain


def _desktop(path: Path, folder: Path, url: str, env: dict[str, str]) -> Home:
    """Returns a second machine that has all that the store has."""
    desktop = empty_home(path, dict(env))
    (path / ".gitconfig").write_text(_GIT_CONFIG, encoding="utf-8")
    desktop.run("git", "clone", (folder / "origin.git").as_uri(), path / "code" / _project(folder / "home").name)
    desktop.run("ccsync", "remote", "add", path.name, url)
    desktop.run(*_in_project(desktop), "ccsync", "pull", path.name, "--code", "-q")
    return desktop


def _work(home: Path, transcript: Path) -> NewTurn:
    """Takes a turn that adds a line to a file."""
    turn = NewTurn(transcript.name, corpus.append_turn(transcript))
    with (_project(home) / _WORK_FILE).open("a", encoding="utf-8") as file:
        file.write(f"# {turn.uuid}\n")
    return turn


def _project(home: Path) -> Path:
    (project,) = (home / "code").iterdir()
    return project


def _in_project(home: Home) -> list[str | Path]:
    return ["sh", "-c", 'cd "$0" && exec "$@"', _project(home.path)]
