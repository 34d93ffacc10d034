"""What only a later release knows is passed over, and is still there after this release has looked after the store."""

import hashlib
import io
import json
import shutil
import tarfile
import time
from collections.abc import Callable
from typing import NamedTuple

import pytest

from ccsync import cache
from ccsync.bundle.archive import compressed, decompressed
from ccsync.store import log
from tests.rigs.scratchpad import SCRATCHPAD, knowing_scratchpads
from tests.rigs.sessions import write

NEW = "from-the-future"  # in the name of everything that is unknown
EXTENDED = {"format": 2, "extends": 1}


class Bundle:
    """A bundle taken apart, without ccsync's own reader."""

    def __init__(self, path):
        self.path = path
        with tarfile.open(fileobj=io.BytesIO(decompressed(path.read_bytes(), 1 << 24))) as tar:
            self.members = {member.name: tar.extractfile(member).read() for member in tar}
        self.manifest = json.loads(self.members["manifest.json"])

    def items(self, kind):
        return [entry["item"] for entry in self.manifest["items"] if entry["item"]["kind"] == kind]

    def save(self):
        plain = io.BytesIO()
        with tarfile.open(fileobj=plain, mode="w") as tar:
            for name, data in (self.members | {"manifest.json": json.dumps(self.manifest).encode()}).items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
        return write(self.path, b"".join(compressed([plain.getvalue()]))).read_bytes()


def new_kind(bundle):
    for item in bundle.items("documents"):
        item |= {"kind": NEW}
        bundle.manifest |= EXTENDED


def new_kind_of_another_shape(bundle):
    for item in bundle.items("documents"):
        item |= {"kind": NEW, "place": None, "files": list(item["files"])}
        bundle.manifest |= EXTENDED


def new_topic(bundle):
    for item in bundle.items("documents"):
        item |= {"topic": NEW}
        bundle.manifest |= EXTENDED


def new_area(bundle):
    for item in bundle.items("session"):
        item["files"][f"{NEW}/a.txt"] = {"size": 1, "mtime": 1, "sha256": hashlib.sha256(b"a").hexdigest()}
        bundle.members[f"{item['id']}/{NEW}/a.txt"] = b"a"
        bundle.manifest |= EXTENDED


def new_item_fields(bundle):
    for entry in bundle.manifest["items"]:
        for fields in (entry, entry["item"], entry["item"]["place"], *entry["item"]["files"].values()):
            new_field(fields)


def new_field(fields):
    fields[NEW] = {"nested": [1, None]}


class Novelty(NamedTuple):
    """How a later release writes differently, and what this one then does."""

    bundle: Callable = lambda bundle: None
    version: Callable = lambda version: None
    log_entry: Callable = lambda entry: None
    is_noted: bool = False
    hides_memory: bool = False


IN_BUNDLES = {
    "kind": Novelty(new_kind, is_noted=True, hides_memory=True),
    "kind of another shape": Novelty(new_kind_of_another_shape, is_noted=True, hides_memory=True),
    "topic": Novelty(new_topic, is_noted=True, hides_memory=True),
    "area": Novelty(new_area, is_noted=True),
    "item field": Novelty(new_item_fields),
    "manifest field": Novelty(lambda bundle: new_field(bundle.manifest)),
}
IN_STORES = IN_BUNDLES | {"version field": Novelty(version=new_field), "log field": Novelty(log_entry=new_field)}


def each_of(novelties):
    return pytest.mark.parametrize("novelty", novelties.values(), ids=list(novelties))


def read_entry(path):
    return json.loads(decompressed(path.read_bytes(), 1 << 24))


def objects(store):
    return {path.name: path.read_bytes() for path in store.glob("bundles/*")}


def with_new_name(value):
    """Every JSON object, at any depth, that has something unknown as a key or a value of its own."""
    if isinstance(value, list):
        return [found for each in value for found in with_new_name(each)]
    if not isinstance(value, dict):
        return []
    own = {key: each for key, each in value.items() if NEW in key or each == NEW}
    return [json.dumps(own)] * bool(own) + with_new_name(list(value.values()))


def unknown_in_log(store):
    return sorted(with_new_name([read_entry(path) for path in store.glob("log/*")]))


def logged_versions(store):
    return [version for path in store.glob("log/*") for version in read_entry(path).get("versions", [])]


@pytest.fixture
def session(laptop, desktop):
    desktop.project()
    session = laptop.session("begin")
    write(session.path.parent / "memory/MEMORY.md", "- remembered\n")
    return session


@pytest.fixture
def store(novelty, session, laptop, folder_store):
    """As a later release on the laptop would have left it."""
    laptop.ccsync("push", "shelf")
    (path,) = folder_store.glob("log/*")
    entry = read_entry(path)
    for version in entry["versions"]:
        (part,) = version["parts"]
        bundle = Bundle(folder_store / "bundles" / part["name"])
        novelty.bundle(bundle)
        data = bundle.save()
        part |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        (version["entry"],) = bundle.manifest["items"]
        novelty.version(version)
    novelty.log_entry(entry)
    write(path, b"".join(compressed([json.dumps(entry).encode()])))
    write(folder_store / "store.json", json.dumps(EXTENDED))
    laptop.lose_ccsync_state()
    return folder_store


def check_the_rest_arrives(computer, session, novelty, *command):
    done = computer.ccsync(*command)
    copy = computer.find(session.id)
    assert copy.prompts == session.prompts and not any(NEW in name for name in computer.files())
    assert (copy.path.parent / "memory/MEMORY.md").exists() != novelty.hides_memory
    assert ("newer ccsync" in done.out) == novelty.is_noted


def fold(computer, store, monkeypatch):
    monkeypatch.setattr(log, "FOLD_AT", 2)
    before = set(store.glob("log/*"))
    computer.session("another")
    computer.ccsync("push", "shelf")
    assert not before & set(store.glob("log/*"))


def prune_twice(computer, store, monkeypatch, *options):
    computer.ccsync("store", "prune", "shelf", *options)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 15 * 86_400)
    return computer.ccsync("store", "prune", "shelf", "--json", *options).json["deleted"]


def prune(computer, store, monkeypatch):
    computer.session("long ago", age_days=400)
    computer.ccsync("push", "shelf")
    assert prune_twice(computer, store, monkeypatch, "--older-than", "1y") == 1


def forget(computer, store, monkeypatch):
    other = computer.session("another")
    computer.ccsync("push", "shelf")
    assert computer.ccsync("store", "forget", "shelf", other.id, "--json").json["deleted"] == 1


def readable_kinds(computer):
    return [
        each
        for each in computer.ccsync("store", "stats", "shelf", "--json").json["by_kind"]
        if "newer" not in each["name"]
    ]


def rebuild(computer, store, monkeypatch):
    assert not computer.ccsync("store", "verify", "shelf", "--rebuild", "--json").json["problems"]


@each_of(IN_STORES)
def test_a_pull_passes_it_over(novelty, store, session, desktop):
    for _ in ("from the store", "from the cache"):
        check_the_rest_arrives(desktop, session, novelty, "pull", "shelf")


@each_of(IN_BUNDLES)
def test_an_unpack_passes_it_over(novelty, session, laptop, desktop, tmp_path):
    laptop.ccsync("pack", "--allow-secrets", "--setup", "-o", tmp_path / "bundle")
    bundle = Bundle(tmp_path / "bundle")
    novelty.bundle(bundle)
    bundle.save()
    check_the_rest_arrives(desktop, session, novelty, "unpack", bundle.path, "--setup")


@each_of(IN_STORES)
def test_it_survives_all_upkeep_and_verify_asks_only_for_an_upgrade(novelty, store, session, desktop, monkeypatch):
    bundles, versions, unknown = objects(store), logged_versions(store), unknown_in_log(store)
    assert unknown or all(NEW in Bundle(path).manifest for path in store.glob("bundles/*"))
    for upkeep in (forget, prune, rebuild, fold, rebuild):
        upkeep(desktop, store, monkeypatch)
        assert bundles.items() <= objects(store).items(), upkeep.__name__
        assert all(version in logged_versions(store) for version in versions), upkeep.__name__
        assert unknown_in_log(store) == unknown, upkeep.__name__
        verified = desktop.ccsync("store", "verify", "shelf", "--read-data", "--json", code=None).json
        is_unread = len(logged_versions(store)) > sum(each["versions"] for each in readable_kinds(desktop))
        hints = {problem["hint"] for problem in verified["problems"]}
        assert (hints, verified["unlogged"]) == ({"Upgrade ccsync."} if is_unread else set(), 0), upkeep.__name__
        shutil.rmtree(desktop.claude, ignore_errors=True)
    check_the_rest_arrives(desktop, session, novelty, "pull", "shelf")


@each_of(IN_BUNDLES)
@pytest.mark.parametrize("repair", [["verify", "--rebuild"], ["prune"]], ids=["rebuild", "prune"])
def test_it_returns_to_a_log_that_was_lost(repair, novelty, store, desktop):
    before = {version["parts"][0]["name"]: version for version in logged_versions(store)}
    shutil.rmtree(store / "log")
    desktop.ccsync("store", *repair, "shelf")
    assert {version["parts"][0]["name"]: version for version in logged_versions(store)} == before


@each_of({"area": IN_BUNDLES["area"]})
@pytest.mark.parametrize("where", ["same place", "other place"])
def test_an_unknown_area_outlives_new_turns(where, novelty, store, session, laptop, desktop, monkeypatch):
    desktop.ccsync("pull", "shelf")
    computer = laptop if where == "same place" else desktop
    computer.find(session.id).say("more")
    assert computer.actions("push", "shelf") == {session.id: "stored"}
    prune_twice(computer, store, monkeypatch)
    assert any(f"{session.id}/{NEW}/a.txt" in Bundle(path).members for path in store.glob("bundles/*"))
    assert "newer ccsync" in desktop.ccsync("pull", "shelf").out


@each_of({"kind": IN_BUNDLES["kind"]})
def test_damage_to_it_is_still_found(novelty, store, desktop):
    (path,) = (path for path in store.glob("bundles/*") if Bundle(path).items(NEW))
    write(path, path.read_bytes()[::-1])
    assert path.name in desktop.ccsync("store", "verify", "shelf", "--read-data", code=1).err


@pytest.mark.parametrize("upkeep", [fold, prune, forget, rebuild])
def test_the_later_release_gets_its_kind_back(upkeep, session, laptop, desktop, folder_store, monkeypatch):
    with knowing_scratchpads():
        for text in ("first", "first, and more"):  # the second is a delta
            write(laptop.claude / SCRATCHPAD, text)
            laptop.ccsync("push", "shelf")
    assert json.loads((folder_store / "store.json").read_text()) == EXTENDED
    upkeep(desktop, folder_store, monkeypatch)
    assert "newer ccsync" in desktop.ccsync("pull", "shelf").out
    assert SCRATCHPAD not in desktop.files()
    assert json.loads((folder_store / "store.json").read_text()) == ({"format": 4} if upkeep is forget else EXTENDED)

    with knowing_scratchpads():
        assert "newer ccsync" not in desktop.ccsync("pull", "shelf").out
    assert desktop.files()[SCRATCHPAD] == b"first, and more"


@pytest.mark.parametrize("marker", [{"format": 2}, {"format": 5, "extends": 2}], ids=json.dumps)
def test_a_format_that_does_not_extend_ours_is_refused(marker, session, laptop, desktop, folder_store, tmp_path):
    laptop.ccsync("push", "shelf")
    write(folder_store / "store.json", json.dumps(marker))
    laptop.ccsync("pack", "--allow-secrets", "-o", tmp_path / "bundle")
    bundle = Bundle(tmp_path / "bundle")
    bundle.manifest |= marker
    bundle.save()
    for command in (["pull", "shelf"], ["store", "prune", "shelf"], ["unpack", bundle.path]):
        assert "Upgrade ccsync" in desktop.refused(*command)


@pytest.mark.parametrize("later", [False, True])
def test_a_cache_of_another_version_is_ignored(later, session, laptop, desktop, folder_store, monkeypatch):
    """The entry is damaged once it has been cached, so that only a run that ignores the cache can notice."""
    laptop.ccsync("push", "shelf")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "VERSION", cache.VERSION + (1 if later else -1))
        desktop.ccsync("list", "shelf")
        (entry,) = folder_store.glob("log/*")
        write(entry, entry.read_bytes()[::-1])
        assert "cannot be read" not in desktop.ccsync("list", "shelf").err
    assert f"log/{entry.name} cannot be read" in desktop.ccsync("pull", "shelf", "--all", code=3).err


def test_a_store_of_nothing_but_unknown_items_says_so_and_keeps_its_format(laptop, desktop, folder_store):
    laptop.session("begin")
    write(laptop.claude / SCRATCHPAD, "a note")
    with knowing_scratchpads():
        laptop.ccsync("push", "shelf")
    laptop.ccsync("store", "forget", "shelf", "begin", "-y")
    (folder_store / "store.json").unlink()
    desktop.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt")

    assert json.loads((folder_store / "store.json").read_text()) == {"format": 4}
    for command in ("pull", "status"):
        assert "pgrade" in desktop.ccsync(command, "shelf", "--all").out
