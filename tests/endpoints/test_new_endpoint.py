"""The store that `docs/architecture.md` adds as its example works with every command."""

import re
from pathlib import Path

import pytest

from ccsync.endpoints.schemes import SCHEMES

ARCHITECTURE = Path(__file__).resolve().parents[2] / "docs/architecture.md"


@pytest.fixture(autouse=True)
def usb_store(monkeypatch):
    (code,) = re.findall(r"```python\n(.*?class UsbStore.*?)```", ARCHITECTURE.read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    monkeypatch.setitem(SCHEMES, "usb", names["UsbStore"])


def test_its_class_and_its_line_are_enough(laptop, desktop, tmp_path):
    session = laptop.session("begin")
    desktop.project()
    for computer in (laptop, desktop):
        computer.env["USB_ROOT"] = str(tmp_path)
        computer.ccsync("remote", "add", "stick", "usb://blue/ccsync")
    laptop.ccsync("push", "stick")
    assert desktop.actions("pull", "stick") == {session.id: "created"}
    assert (tmp_path / "blue/ccsync/store.json").exists()
    for command in (["sync"], ["status"], ["list"], ["store", "verify"], ["search", "begin", "--from"]):
        desktop.ccsync(*command, "stick")
    assert desktop.ccsync("doctor", "--json", code=None).json["remotes"]["stick"]
    desktop.ccsync("doctor", "--self-test", "stick")
    assert "Begin it with usb://" in desktop.refused("push", "usb:blue", code=2)
    desktop.ccsync("remote", "remove", "stick")
