"""The bar moves while bytes cross the link, and not only once they are written."""

import random

import pytest

import ccsync
from ccsync.model.request import UserInterface
from tests.rigs.homes import with_origin

SIZE = 4 << 20


class Watching(UserInterface):
    """Notes how much was shown for each stage while the destination had not begun to write the session."""

    def __init__(self, destination):
        self.destination, self.totals, self.shown, self.early = destination, {}, {}, {}

    def start(self, label, total):
        self.label, self.totals[label], self.shown[label], self.early[label] = label, total, 0, []

    def advance(self, size):
        self.shown[self.label] += size
        if size and not any(self.destination.claude.glob("projects/*")):
            self.early[self.label].append(size)


@pytest.fixture
def large(laptop, desktop):
    desktop.project()
    session = laptop.session("begin")
    for _ in range(8):
        session.use("Read", "x" * (SIZE // 8))
    return session


def test_a_pull_over_ssh(laptop, desktop, large, connect):
    connect(desktop, laptop)
    ui = Watching(desktop)
    desktop.call(ccsync.pull, "laptop", ui=ui)
    assert any(len(steps) > 2 and sum(steps) >= SIZE for steps in ui.early.values())
    assert all(shown <= ui.totals[label] for label, shown in ui.shown.items())


@pytest.mark.slow
def test_a_push_to_ccsync_there(laptop, desktop, large, connect_with):
    connect_with(laptop, desktop, ccsync=True)
    laptop.ccsync("status", "desktop")
    ui = Watching(desktop)
    laptop.call(ccsync.push, "desktop", ui=ui)
    assert ui.early["Copying"] and SIZE // 2 <= ui.shown["Copying"] <= ui.totals["Copying"]


def test_a_pull_from_a_store(laptop, desktop, large, folder_store):
    laptop.ccsync("push", "shelf")
    ui = Watching(desktop)
    desktop.call(ccsync.pull, "shelf", ui=ui)
    assert sum(ui.early["Copying"]) == ui.shown["Copying"] == ui.totals["Copying"]


@pytest.mark.slow
def test_a_push_of_code(laptop, desktop, connect, tmp_path):
    connect(laptop, desktop)
    with_origin(laptop, tmp_path / "origin.git")
    (laptop.cwd / "data.bin").write_bytes(random.Random(1).randbytes(SIZE))
    laptop.session("begin")
    ui = Watching(desktop)
    laptop.call(ccsync.push, "desktop", clone=True, ui=ui)
    assert SIZE // 2 <= ui.shown["Copying code"] <= ui.totals["Copying code"]
