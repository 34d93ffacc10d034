"""A store has one number. A higher one is refused, a lower one is raised, and what is not understood is kept."""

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
from ccsync.errors import CcsyncError
from ccsync.store import log
from ccsync.store.folder_backend import FolderBackend
from ccsync.store.writer import StoreWriter
from examples.scratchpad_kind import SCRATCHPAD
from tests.rigs import background
from tests.rigs.scratchpad import knowing_scratchpads
from tests.rigs.sessions import write

NEW = "from-the-future"  # in the name of everything that is unknown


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


def new_topic(bundle):
    for item in bundle.items("documents"):
        item |= {"topic": NEW}


def new_area(bundle):
    for item in bundle.items("session"):
        item["files"][f"{NEW}/a.txt"] = {"size": 1, "mtime": 1, "sha256": hashlib.sha256(b"a").hexdigest()}
        bundle.members[f"{item['id']}/{NEW}/a.txt"] = b"a"


def new_item_fields(bundle):
    for entry in bundle.manifest["items"]:
        for fields in (entry, entry["item"], entry["item"]["place"], *entry["item"]["files"].values()):
            new_field(fields)


def new_field(fields):
    fields[NEW] = {"nested": [1, None]}


class Novelty(NamedTuple):
    """What is written differently, and what a reader then does."""

    bundle: Callable = lambda bundle: None
    version: Callable = lambda version: None
    is_noted: bool = False


IN_BUNDLES = {
    "area": Novelty(new_area, is_noted=True),
    "item field": Novelty(new_item_fields),
    "manifest field": Novelty(lambda bundle: new_field(bundle.manifest)),
}
IN_STORES = IN_BUNDLES | {"version field": Novelty(version=new_field)}
REFUSED = {"kind": Novelty(new_kind), "topic": Novelty(new_topic)}


def each_of(novelties):
    return pytest.mark.parametrize("novelty", novelties.values(), ids=list(novelties))


def read_entry(path):
    return json.loads(decompressed(path.read_bytes(), 1 << 24))


def write_entry(path, entry):
    write(path, b"".join(compressed([json.dumps(entry).encode()])))


def number_of(store):
    return json.loads((store / "store.json").read_text())["format"]


def contents(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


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
    """The laptop's push, with the novelty in it."""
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
    write_entry(path, entry)
    laptop.lose_ccsync_state()
    return folder_store


def check_the_rest_arrives(computer, session, novelty, *command):
    done = computer.ccsync(*command)
    copy = computer.find(session.id)
    assert copy.prompts == session.prompts and not any(NEW in name for name in computer.files())
    assert (copy.path.parent / "memory/MEMORY.md").exists()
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
def test_it_survives_all_upkeep(novelty, store, session, desktop, monkeypatch):
    bundles, versions, unknown = objects(store), logged_versions(store), unknown_in_log(store)
    assert unknown or all(NEW in Bundle(path).manifest for path in store.glob("bundles/*"))
    for upkeep in (forget, prune, rebuild, fold, rebuild):
        upkeep(desktop, store, monkeypatch)
        assert bundles.items() <= objects(store).items(), upkeep.__name__
        assert all(version in logged_versions(store) for version in versions), upkeep.__name__
        assert unknown_in_log(store) == unknown, upkeep.__name__
        verified = desktop.ccsync("store", "verify", "shelf", "--read-data", "--json", code=None).json
        assert (verified["problems"], verified["unlogged"]) == ([], 0), upkeep.__name__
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


@each_of(REFUSED)
def test_a_version_that_fails_its_checks_is_named_and_kept(novelty, store, session, desktop, monkeypatch):
    (path,) = (path for path in store.glob("bundles/*") if NEW in json.dumps(Bundle(path).manifest))
    data = path.read_bytes()
    for _ in ("from the store", "from the cache"):
        assert path.name in desktop.ccsync("store", "verify", "shelf", code=1).err
        assert path.name in desktop.ccsync("pull", "shelf", "--all", code=3).err
    assert desktop.find(session.id).prompts == session.prompts

    fold(desktop, store, monkeypatch)
    for _ in range(2):
        assert path.name in desktop.ccsync("store", "prune", "shelf", code=3).err
        now = time.time() + 15 * 86_400
        monkeypatch.setattr(time, "time", lambda now=now: now)
    assert path.name in desktop.ccsync("store", "verify", "shelf", "--rebuild", code=3).err
    desktop.ccsync("store", "prune", "shelf")
    assert path.read_bytes() == data


@each_of(REFUSED)
def test_damage_to_it_is_still_found(novelty, store, desktop):
    (path,) = (path for path in store.glob("bundles/*") if NEW in json.dumps(Bundle(path).manifest))
    write(path, path.read_bytes()[::-1])
    assert (
        f"{path.name} is not what was stored" in desktop.ccsync("store", "verify", "shelf", "--read-data", code=1).err
    )


def test_the_cache_does_not_hide_a_kind_that_has_come_or_gone(session, laptop, desktop, folder_store):
    write(laptop.claude / SCRATCHPAD, "first")
    with knowing_scratchpads():
        laptop.ccsync("push", "shelf")
    for computer in (laptop, desktop):
        assert "there is no kind" in computer.ccsync("pull", "shelf", "--all", code=3).err
    with knowing_scratchpads():
        desktop.ccsync("pull", "shelf")
    assert desktop.files()[SCRATCHPAD] == b"first"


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


def push_in_background(computer, session):
    """Returns what the user is shown afterwards."""
    return " ".join(background.push_in_background(computer, "shelf", session))


@pytest.mark.parametrize("where", ["store.json", "store.json that extends", "log entry", "log entry of another shape"])
def test_a_higher_number_stops_every_command(where, session, laptop, desktop, folder_store):
    laptop.ccsync("push", "shelf")
    if where.startswith("log"):  # a sync tool has brought it first, or an older release has written store.json again
        more = {"versions": {}} if "shape" in where else {}
        write_entry(folder_store / "log" / (32 * "a"), {"format": 5, "id": 32 * "a"} | more)
    else:
        write(folder_store / "store.json", json.dumps({"format": 5} | ({"extends": 1} if "extends" in where else {})))
    session.say("more")
    before = contents(folder_store)
    for command in (
        *([name, "shelf"] for name in ("push", "pull", "sync", "list", "status")),
        *(["store", name, "shelf"] for name in ("prune", "verify", "passwd", "stats")),
        ["store", "verify", "shelf", "--rebuild"],
        ["store", "forget", "shelf", session.id, "--yes"],
        ["remote", "add", "again", folder_store, "--no-encrypt"],
    ):
        said = laptop.ccsync(*command, code=1).err
        assert "has format 5" in said and "Upgrade ccsync" in said, command
    push_in_background(laptop, session)
    assert contents(folder_store) == before


@pytest.mark.parametrize("command", [["prune"], ["verify", "--rebuild"]], ids=["prune", "rebuild"])
def test_a_later_bundle_that_comes_first_does_not_pass_for_damage(command, session, laptop, folder_store):
    laptop.ccsync("push", "shelf")
    bundle = Bundle(next(folder_store.glob("bundles/*")))
    bundle.path, bundle.manifest = bundle.path.with_name(32 * "a"), {"format": 5}
    bundle.save()
    before = contents(folder_store)
    assert "has format 5" in laptop.ccsync("store", *command, "shelf", code=1).err
    assert contents(folder_store) == before


@pytest.fixture
def older(shared, laptop, desktop, folder_store):
    """A store with a spare version, whose number an older release has written."""
    shared[1].say("more")
    desktop.ccsync("push", "shelf")
    laptop.ccsync("pull", "shelf")
    write(folder_store / "store.json", '{"format": 2, "extends": 1}')
    return folder_store


RAISED = "shelf now has format 4, which an older ccsync refuses. Upgrade it on desktop, and on any other machine"


def times_told(done):
    return " ".join((done.out + done.err).split()).count(RAISED)


def test_reading_leaves_a_lower_number(older, shared, laptop):
    laptop.ccsync("push", "shelf")  # it has nothing to store
    shared[0].say("new")
    before = contents(older)
    for command in (
        ["pull"],
        ["list"],
        ["status"],
        ["push", "--dry-run"],
        ["store", "verify"],
        ["store", "prune", "--dry-run"],
    ):
        laptop.ccsync(*command, "shelf", code=None)
    assert contents(older) == before and number_of(older) == 2


@pytest.mark.parametrize(
    "command",
    [
        "push",
        "push -q",
        "sync",
        "sync -q",
        "store prune",
        "store prune --json",
        "store verify --rebuild",
        "store forget",
    ],
)
def test_the_first_write_raises_it_and_names_the_others(command, older, shared, laptop, monkeypatch):
    written, put = [], FolderBackend.put
    monkeypatch.setattr(FolderBackend, "put", lambda self, objects: (written.append(objects[0][0]), put(self, objects)))
    shared[0].say("new")
    done = laptop.ccsync(*command.split(), "shelf", *([shared[0].id, "--yes"] if "forget" in command else []))
    assert times_told(done) == 1 and (RAISED in " ".join(done.out.split())) == (command in ("push", "sync"))
    assert written[0] == "store.json" and number_of(older) == 4
    laptop.session("another")
    assert times_told(laptop.ccsync("push", "shelf")) == 0


def test_a_store_that_is_new_tells_of_nothing(laptop):
    assert "format" not in laptop.ccsync("store", "verify", "--rebuild").err


def test_a_push_in_the_background_tells_of_it(older, shared, laptop):
    assert RAISED in push_in_background(laptop, shared[0].say("new"))


def test_a_push_that_fails_afterwards_tells_of_it(older, shared, laptop, monkeypatch):
    def fail(*arguments):
        raise CcsyncError("the disk is gone")

    monkeypatch.setattr(StoreWriter, "_upload", fail)
    shared[0].say("new")
    assert times_told(laptop.ccsync("push", "shelf", code=1)) == 1


def test_a_number_that_was_raised_further_meanwhile_is_not_lowered(older, shared, laptop, monkeypatch):
    def interrupted(*arguments):
        write(older / "store.json", '{"format": 5}')
        return real(*arguments)

    real, before = StoreWriter.add, objects(older)
    monkeypatch.setattr(StoreWriter, "add", interrupted)
    shared[0].say("new")
    assert "has format 5" in laptop.ccsync("push", "shelf", code=1).err
    assert number_of(older) == 5 and objects(older) == before


def test_a_lost_number_is_written_again(shared, laptop, folder_store):
    (folder_store / "store.json").unlink()
    assert "now has format" not in laptop.ccsync("remote", "add", "again", folder_store, "--no-encrypt").err
    assert number_of(folder_store) == 4
