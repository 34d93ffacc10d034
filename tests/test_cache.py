"""A cache gives back what it was given, or nothing. It never fails a run."""

import contextlib
import random
import sqlite3
from unittest import mock

import pytest

from ccsync import cache
from ccsync.cache import Cache
from tests.rigs.sessions import write


@pytest.fixture
def table(tmp_path):
    return Cache(tmp_path / "cache").table("titles", str)


@pytest.fixture
def database(tmp_path):
    return tmp_path / "cache/cache.sqlite"


def test_tables_keep_their_values_apart(tmp_path, table):
    table.put_many({str(number): "a title" for number in range(1200)} | {"\udcff": "an odd key"})
    Cache(tmp_path / "cache").table("sizes", int).put(7, "1")
    table.remove(["0"])
    assert len(table.get_many(map(str, range(1300)))) == 1199
    assert (table.get("1"), table.get("\udcff")) == ("a title", "an odd key")
    assert Cache(tmp_path / "cache").table("sizes", int).get_all() == {"1": 7}


def test_a_large_value_replaces_a_small_one_and_the_other_way_round(table):
    large = random.Random(1).randbytes(2 << 20).hex()
    table.put_many({"a": "small", "b": large})
    table.put_many({"a": large, "b": "small"})
    assert table.get_all() == {"a": large, "b": "small"}


def test_reading_makes_no_file(tmp_path, table):
    table.remove(["a"])
    assert (table.get(), table.keys(), (tmp_path / "cache").exists()) == (None, set(), False)


def test_a_value_that_cannot_be_encoded_does_not_leave_the_old_one(table):
    table.put("old")
    table.put("\udcff")
    assert table.get() is None


@pytest.mark.parametrize("length", [1, 100_000])
def test_removed_text_leaves_the_file(table, database, length):
    table.put_many({"a": "kept " * length, "b": "secret " * length, "c": "secret " * length, "d": "kept " * length})
    table.remove(["b"])
    table.put("short", "c")
    assert b"secret" not in database.read_bytes()


def test_another_release_s_values_are_not_used(table, monkeypatch):
    table.put("a title")
    monkeypatch.setattr(cache, "VERSION", cache.VERSION + 1)
    assert table.get() is None


@pytest.mark.parametrize("seed", range(40))
def test_damage_gives_no_wrong_value_and_is_mended(table, database, seed):
    values = {str(number): f"title {number} " * 50 for number in range(60)}
    table.put_many(values)
    data, chance = bytearray(database.read_bytes()), random.Random(seed)
    for _ in range(chance.choice([1, 30, 300])):
        data[chance.randrange(len(data) if seed % 2 else 100)] = chance.randrange(256)
    database.write_bytes(data[: len(data) // 2] if seed % 5 == 0 else data)
    assert table.get_all().items() <= values.items()
    for _ in range(2):
        table.put_many(values)
        found = table.get_many(values)
    assert found == values


def test_a_database_that_is_locked_is_passed_over_and_kept(table, database, monkeypatch):
    monkeypatch.setattr(cache, "_WAIT_SECONDS", 0)
    table.put("first")
    with contextlib.closing(sqlite3.connect(database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        table.put("second")
        assert table.get() is None
    assert table.get() == "first"


def test_a_transfer_and_a_search_need_no_cache(laptop, desktop, carry):
    session = laptop.session("a stale mutex")
    desktop.project()
    for computer in (laptop, desktop):
        computer.lose_ccsync_state()
        computer.env["XDG_CACHE_HOME"] = str(write(computer.home / "a file", ""))
    assert carry(laptop, desktop) == {session.id: "created"}
    assert desktop.ccsync("search", "mutex", "--json").json["sessions"][0]["id"] == session.id


def test_a_remote_keeps_its_name_until_its_cache_is_gone(laptop, folder_store, monkeypatch):
    laptop.session("begin")
    laptop.ccsync("push", "shelf")
    with monkeypatch.context() as patch:
        patch.setattr(cache.shutil, "rmtree", mock.Mock(side_effect=PermissionError(13, "Permission denied")))
        assert "Permission denied" in laptop.refused("remote", "remove", "shelf")
    laptop.ccsync("remote", "remove", "shelf")
