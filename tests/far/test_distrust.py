"""Nothing that the far side sends is taken on trust, and it gets only what was pushed."""

import pytest
from msgspec.structs import replace

from ccsync.far import inventory, methods, offering, server, wire
from ccsync.far.compression import inflated
from ccsync.machine.journal import Header
from ccsync.model.items import File
from tests.rigs.far_side import serve_in_this_process


@pytest.fixture
def session(laptop, desktop, monkeypatch):
    """One on the desktop, which the laptop reaches."""
    serve_in_this_process(monkeypatch, desktop)
    laptop.project()
    return desktop.session("begin").with_sidecars()


def with_file(name, **fields):
    return lambda item: replace(item, files=item.files | {name: File(**{"size": 0, "mtime": 0} | fields)})


@pytest.mark.parametrize(
    ("lie", "said"),
    [
        (with_file("session/../../../../.bashrc"), "does not belong to a session"),
        (with_file("session/large", size=1 << 50), "a size that is not"),
        (with_file("transcript.jsonl"), "does not describe"),
        (lambda item: replace(item, id="../../x"), "id that is not one"),
        (lambda item: replace(item, place=replace(item.place, project="/a/../b")), "leads elsewhere"),
    ],
)
def test_a_description_is_checked_as_a_manifest_is(lie, said, laptop, session, monkeypatch):
    monkeypatch.setattr(offering, "_description", lambda item: wire.encode(lie(item)))
    assert said in laptop.ccsync("pull", "desktop", "--all", code=3).err
    assert not laptop.files()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (bytes.upper, "while it was being read"),
        (lambda data: data[1:], "while it was being read"),
        (lambda data: data * 2, "more than"),
    ],
)
def test_bytes_are_checked_against_their_description(change, said, laptop, session, monkeypatch):
    def parts_of(contents):
        yield [(position, change(b"".join(content()))) for position, content in enumerate(contents)]

    monkeypatch.setattr(offering, "parts_of", parts_of)
    assert said in laptop.refused("pull", "desktop")


@pytest.mark.parametrize(
    ("misdeed", "said"),
    [
        (lambda link, handle: list(link.stream(methods.FETCH, [(handle, "../../.ssh/id", 0)])), "not offered"),
        (lambda link, handle: list(link.stream(methods.FETCH, [(b"x", "transcript.jsonl", 0)])), "not offered"),
        (lambda link, handle: link.call(methods.SESSIONS, None), "out of place"),
        (lambda link, handle: link.call(methods.GIT_STATES, "text"), "cannot be read"),
        (lambda link, handle: server.NearJournal(link).record([(Header("laptop", "", 0), None)]), "another machine"),
    ],
)
def test_a_push_gives_the_far_side_no_more(misdeed, said, laptop, session, monkeypatch):
    laptop.session("mine")

    def apply(destination, plan):
        misdeed(plan.source.link, plan.steps[-1].item.handle)

    monkeypatch.setattr("ccsync.transfer.to_machine.MachineDestination.apply", apply)
    assert said in laptop.refused("push", "desktop")


def test_a_commit_is_never_an_option(laptop, desktop, session, monkeypatch):
    for each in (laptop, desktop):
        each.git("init")
    (laptop.cwd / "new.txt").write_text("new")
    laptop.session("mine")
    real = inventory.LinkedInventory.packed
    monkeypatch.setattr(
        inventory.LinkedInventory, "packed", lambda self, code, base, _: real(self, code, base, ["--all"])
    )
    assert "git's terms" in laptop.refused("push", "desktop", "--code")


def test_a_fault_there_is_told_without_its_text(laptop, session, monkeypatch):
    monkeypatch.setattr("ccsync.machine.inventory.MachineInventory.locations", lambda _: {}["PRIVATE"])
    with pytest.raises(AssertionError, match="unexpected KeyError at the other end") as told:
        laptop.ccsync("pull", "desktop")
    assert "PRIVATE" not in str(told.value)


def test_noise_in_the_stream_is_refused():
    pieces = iter([b"Goodbye from the shell"])
    with pytest.raises(ValueError, match="Unknown frame"):
        list(inflated(lambda: next(pieces, b"")))


def test_a_path_that_is_not_utf_8_crosses():
    sent = wire.Failure.of(PermissionError(13, "Permission denied", "/home/\udcff"))
    error = wire.decode(wire.encode(sent), wire.Failure).error()
    assert isinstance(error, PermissionError) and error.filename == "/home/\udcff"
