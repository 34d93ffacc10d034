"""A run takes the log from its cache, and decodes little of it. That must never change what it sees."""

import contextlib
import random
import sqlite3
import time

import pytest

from ccsync.bundle.archive import decompressed
from ccsync.cache import Cache
from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile
from ccsync.store import log, log_cache, log_format, version_list
from ccsync.store.catalog import Catalog
from ccsync.store.folder_backend import FolderBackend


def facts(catalog):
    total = catalog.total
    return {
        "heads": catalog.heads,
        "chains": [catalog.chain_of(head) for head in catalog.heads],
        "items": [catalog.item(version) for version in total.versions],
        "by item": {item_id: list(versions) for item_id, versions in catalog.by_item.items()},
        "the rest": (catalog.baseless, total.superseded, total.condemned, total.deleted, total.forgotten),
    }


def cached_facts():
    with Endpoints(Profile()) as endpoints:
        return facts(endpoints.find_store("shelf").open().catalog)


def facts_from_nothing(store):
    with Endpoints(Profile()) as endpoints:
        kinds = endpoints.find_store("shelf").open().kinds
    stored = [log_format.parse(decompressed(path.read_bytes(), 1 << 24)) for path in store.glob("log/*")]
    entries = [log_format.decode(each, kinds) for each in stored]
    return facts(Catalog(log_format.union(entries)))


@pytest.mark.parametrize("seed", range(3))
def test_the_cached_catalog_is_the_one_built_from_nothing(seed, laptop, desktop, folder_store, monkeypatch):
    chance, now, days = random.Random(seed), time.time, [0]
    monkeypatch.setattr(time, "time", lambda: now() + sum(days) * 86_400)
    monkeypatch.setattr(log, "FOLD_AT", 4)
    monkeypatch.setattr(log_cache, "_VERSIONS_WORTH_SAVING", seed + 1)
    monkeypatch.setattr("ccsync.store.version_list._BLOCK_VERSIONS", 3)
    desktop.project()
    steps = ["turn"] * 20 + ["new", "pull", "prune"] * 3 + ["forget", "rebuild", "lose an entry", "damage the cache"]
    chance.shuffle(steps)
    for step in ["new", *steps]:
        computer = chance.choice([laptop, desktop])
        sessions = sorted(computer.sessions().values(), key=lambda session: session.prompts)
        if step == "new" or not sessions:
            computer.session(f"begin {chance.random()}")
            computer.ccsync("push", "shelf", "--all")
        elif step == "turn":
            chance.choice(sessions).say(f"more {chance.random()}")
            computer.ccsync("push", "shelf", "--all", code=None)
        elif step == "pull":
            computer.ccsync("pull", "shelf", "--all", code=None)
        elif step == "prune":
            computer.ccsync("store", "prune", "shelf", code=None)
            days.append(15)
        elif step == "forget":
            computer.ccsync("store", "forget", "shelf", chance.choice(sessions).id, "-y", code=None)
        elif step == "rebuild":
            computer.ccsync("store", "verify", "shelf", "--rebuild", code=None)
        elif step == "lose an entry":
            min(folder_store.glob("log/*"), key=lambda path: path.stat().st_mtime_ns).unlink()
        else:
            for path in computer.home.rglob("cache.sqlite"):
                with contextlib.closing(sqlite3.connect(path)) as database, database:
                    database.execute("UPDATE entries SET value = substr(value, 2) WHERE rowid % 2")
        reader = chance.choice([laptop, desktop])  # so each is often several steps behind
        assert reader.call(cached_facts) == reader.call(facts_from_nothing, folder_store), step


@pytest.fixture
def decoded(monkeypatch):
    """Has an element for each version that is decoded."""
    calls, real = [], log_format.decode_entry
    for module in (log_format, version_list):
        monkeypatch.setattr(module, "decode_entry", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def test_a_turn_decodes_no_old_versions_and_a_fold_only_what_is_new(laptop, desktop, folder_store, decoded):
    sessions = [laptop.session(f"session {number}") for number in range(20)]
    for number in range(log.FOLD_AT - 1):
        for session in sessions:
            session.say(str(number))
        laptop.ccsync("push", "shelf")
    desktop.ccsync("list", "shelf", "--all")
    before = set(folder_store.glob("log/*"))
    sessions[0].say("one more")
    decoded.clear()

    laptop.ccsync("push", "shelf")
    assert not before & set(folder_store.glob("log/*")) and len(decoded) <= log.FOLD_AT  # that session's chain
    decoded.clear()
    desktop.ccsync("list", "shelf", "--all")
    assert len(decoded) <= 2


def test_what_is_forgotten_leaves_the_cached_heads(laptop, desktop, folder_store, monkeypatch):
    monkeypatch.setattr(log_cache, "_VERSIONS_WORTH_SAVING", 1)
    session = laptop.session("a secret")
    for _ in range(2):
        session.say("more")
        laptop.ccsync("push", "shelf")
    desktop.ccsync("list", "shelf", "--all")
    caches = [path for each in (laptop, desktop) for path in each.home.rglob("cache.sqlite")]
    caches = [path for path in caches if Cache(path.parent).table("heads", object).keys()]
    assert len(caches) == 2 and all(b"a secret" in path.read_bytes() for path in caches)
    monkeypatch.setattr(log_cache, "_VERSIONS_WORTH_SAVING", 100)

    laptop.ccsync("store", "forget", "shelf", session.id, "-y")
    desktop.ccsync("list", "shelf", "--all")

    assert not any(b"a secret" in path.read_bytes() for path in caches)


def test_an_entry_that_another_process_writes_during_a_run_is_not_taken_for_lost(laptop, folder_store, monkeypatch):
    session = laptop.session("begin")
    laptop.ccsync("push", "shelf")
    sizes = FolderBackend.sizes

    def list_then_push(backend, folder):
        listed = sizes(backend, folder)
        if folder == "log":
            session.say("meanwhile")
            laptop.installed("push", "shelf")
        return listed

    monkeypatch.setattr(FolderBackend, "sizes", list_then_push)
    listing = laptop.ccsync("list", "shelf")
    assert "meanwhile" in session.prompts
    assert "not whole" not in listing.out + listing.err
