"""Bundles that are damaged, or that lie."""

import hashlib
import io
import json
import sys
import tarfile

import pytest

from ccsync.bundle.archive import compressed, decompressed
from ccsync.model import limits
from tests.rigs.sessions import write


class Forgery:
    """A sound bundle, taken apart."""

    def __init__(self, laptop, desktop):
        self.session, self.path = laptop.session("hello").with_sidecars(), desktop.home / "b.ccsync"
        desktop.project()
        laptop.ccsync("pack", "-o", self.path, "--allow-secrets")
        with tarfile.open(fileobj=io.BytesIO(decompressed(self.path.read_bytes(), 1 << 20))) as tar:
            self.members = {member.name: tar.extractfile(member).read() for member in tar}
        self.manifest = json.loads(self.members.pop("manifest.json"))
        self.item, self.extra = self.manifest["items"][0]["item"], []

    def add(self, name, data=b"planted"):
        self.item["files"][name] = {"size": len(data), "mtime": 0, "sha256": hashlib.sha256(data).hexdigest()}
        self.members[f"{self.item['id']}/{name}"] = data

    def save(self, kind=tarfile.PAX_FORMAT):
        plain = io.BytesIO()
        with tarfile.open(fileobj=plain, mode="w", format=kind) as tar:
            for name, data in {"manifest.json": json.dumps(self.manifest).encode(), **self.members}.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
            for info in self.extra:
                tar.addfile(info)
        self.path.write_bytes(b"".join(compressed([plain.getvalue()])))
        return self.path


@pytest.fixture
def forgery(laptop, desktop, tmp_path):
    yield Forgery(laptop, desktop)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes() == b"planted"]


@pytest.mark.parametrize("kind", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_bundle_made_by_another_tar_is_read(kind, forgery, desktop):
    forgery.add("session/" + "long-é" * 20, b"fine")
    assert desktop.actions("unpack", forgery.save(kind)) == {forgery.session.id: "created"}
    assert (desktop.find(forgery.session.id).folder / ("long-é" * 20)).read_bytes() == b"fine"


@pytest.mark.parametrize(
    "name",
    [
        *(
            "../x",
            "session/../../x",
            "/tmp/x",
            "session//x",
            "C:/x",
            "session/C:x",
            "session/..\\..\\x",
            "session/x\0y",
        ),
        *("settings.json", ".credentials.json", "plans/../settings.json", "plans/a/b.md", "agents/settings.json"),
    ],
)
def test_a_name_outside_the_session(name, forgery, desktop):
    forgery.add(name)
    assert "does not belong to a session" in desktop.ccsync("unpack", forgery.save(), code=1).err
    assert not desktop.files()


@pytest.mark.parametrize("session_id", ["../../settings", "/tmp/x", "a\\b", "memory", "", "."])
def test_an_id_that_is_a_path(session_id, forgery, desktop):
    forgery.item["id"] = session_id
    assert "session id" in desktop.ccsync("unpack", forgery.save(), code=1).err


@pytest.mark.parametrize(
    "changes", [{"project": "", "folder": "../.."}, {"project": "/a/../../b", "root": "/a/../../b"}]
)
def test_a_place_that_leads_elsewhere(changes, forgery, desktop):
    forgery.add("session/x")
    forgery.item["place"] |= changes
    desktop.ccsync("unpack", forgery.save(), "--all", code=1)
    assert not desktop.files()


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE])
def test_a_link_or_a_device(kind, forgery, desktop):
    forgery.add("session/x", b"")
    info = tarfile.TarInfo(forgery.members.popitem()[0])
    info.type, info.linkname = kind, "../../../settings.json"
    forgery.extra.append(info)
    assert "not a regular file" in desktop.ccsync("unpack", forgery.save(), code=1).err
    assert not desktop.files()


@pytest.mark.parametrize(("data", "words"), [(b"planted!", "another size"), (b"PLANTED", "hash"), (None, "lacks")])
def test_a_file_that_differs_from_the_manifest(data, words, forgery, desktop):
    forgery.add("session/x")
    name, _ = forgery.members.popitem()
    forgery.members |= {name: data} if data else {}
    assert words in desktop.ccsync("unpack", forgery.save(), code=1).err
    assert not desktop.files()


def test_set_up_files_are_only_the_known_ones(forgery, desktop):
    forgery.item |= {"kind": "documents", "topic": "setup", "files": {}}
    forgery.members.clear()
    forgery.add(".credentials.json")
    assert "not a setup file" in desktop.ccsync("unpack", forgery.save(), "--setup", code=1).err


def test_a_newer_format(forgery, desktop):
    forgery.manifest = {"format": 5, "items": "of another shape"}
    assert "has format 5" in desktop.refused("unpack", forgery.save())


def test_a_file_that_is_no_bundle_or_is_cut_short(forgery, desktop):
    whole = forgery.path.read_bytes()
    cases = {b"": "is empty", b"hello" * 500: "not a ccsync bundle", b"".join(compressed([b"x" * 600])): "not a ccsync"}
    for data, words in (cases | {whole[:size]: "cut short" for size in (9, len(whole) // 2, len(whole) - 1)}).items():
        forgery.path.write_bytes(data)
        assert words in desktop.refused("unpack", forgery.path)
    assert "No such file" in desktop.ccsync("unpack", "missing", code=1).err


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("what", ["manifest", "header", "file", "members", "line"])
def test_past_a_limit_it_refuses_in_little_memory(what, forgery, desktop):
    if what == "file":
        forgery.item["files"]["transcript.jsonl"]["size"] = limits.FILE + 1
    elif what == "members":
        forgery.item["files"] |= {f"session/{n}": {"size": 0, "mtime": 0} for n in range(limits.MEMBERS)}
    elif what == "line":
        forgery.add("transcript.jsonl", b"x" * (limits.LINE + 1))
    forgery.save()
    if what in ("manifest", "header"):
        start = header("manifest.json", 1 << 29, tarfile.XHDTYPE if what == "header" else tarfile.REGTYPE)
        forgery.path.write_bytes(b"".join(compressed([start, *[bytes(1 << 20)] * 512])))

    done = desktop.installed(
        "unpack", forgery.path, code=None, preexec_fn=cap_memory if sys.platform == "linux" else None
    )

    words = {"header": "not a ccsync bundle", "file": "16 GiB", "members": "300,000 files"}.get(what, "64 MiB")
    assert done.code and words in done.err and not desktop.files()


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2)


def test_unpack_says_what_comes_back_with_a_session(laptop, desktop):
    laptop.session().say("hello", permissionMode="bypassPermissions")
    desktop.project()
    assert "global CLAUDE.md" in laptop.ccsync("pack", "-o", desktop.home / "b", "--allow-secrets").out
    assert "permission mode bypassPermissions" in desktop.ccsync("unpack", "~/b").out


@pytest.mark.parametrize("lie", ["branch", "root", "id"])
def test_other_lies_change_nothing(lie, forgery, desktop):
    if lie == "branch":
        forgery.item["git"] = {"branch": "a\0b", "commit": "", "dirty": False}
    elif lie == "root":
        forgery.item["place"]["root"] = ""
    else:  # its task list would then have the name of another session's
        forgery.item["id"] = short = forgery.session.id[:8]
        forgery.members = {short + name[36:]: data for name, data in forgery.members.items()}
    desktop.ccsync("unpack", forgery.save(), code=1)
    assert not desktop.files()


def test_pack_replaces_nothing_but_a_bundle(forgery, laptop):
    notes = write(laptop.cwd / "README", "mine")
    for target in (notes, laptop.cwd, "-", "missing/b"):
        laptop.refused("pack", "-o", target)
    laptop.ccsync("pack", "-o", forgery.path, "--allow-secrets")
    assert notes.read_text() == "mine"
