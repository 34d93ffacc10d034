"""The config file as people save it, and the remotes in it."""

import re
import shutil
from pathlib import Path

import pytest

from ccsync import config

EXAMPLE = Path(__file__).parents[1] / "config.example.toml"


def test_the_example_loads_and_shows_every_key():
    loaded = config.load(EXAMPLE)
    keys = set(re.findall(r"(?m)^\[?(\w+)", EXAMPLE.read_text("utf-8")))
    assert loaded.remotes and keys >= {*config.Config.__struct_fields__, *config.RemoteConfig.__struct_fields__}


@pytest.mark.parametrize("saved", [lambda data: b"\xef\xbb\xbf" + data, lambda data: data.replace(b"\n", b"\r\n")])
def test_a_bom_or_crlf_changes_nothing_and_comments_survive_an_edit(saved, laptop):
    laptop.config.write_bytes(saved(b"# mine\n[remotes.disk]\nurl = '~/backup/' # here\nencrypt = false\n"))
    laptop.ccsync("remote", "add", "disk", laptop.home / "backup", "--no-encrypt")
    laptop.ccsync("remote", "add", "desk", "bob@desk", "--default")

    listed = laptop.ccsync("remote", "list", "--json").json["remotes"]

    assert [(each["name"], each["default"]) for each in listed] == [("disk", False), ("desk", True), ("local", False)]
    assert "# mine" in laptop.config.read_text() and (laptop.home / "backup/store.json").exists()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'exlude = ["x"]', 'Did you mean "exclude"?'),
        (b'[remotes.a]\nurl = "a"\nencrypted = false', 'Did you mean "encrypt"?'),
        (b'[remotes.a]\nurl = "a"\nexclude = []', "top of the file"),
        (b'exclude = "x"', "exclude"),
        (b'default_remote = "gone"', "no such remote"),
        (b'exclude = ["C:\\Users\\me"]', "single quotes"),
        (b'exclude = ["C:\\temp"]', "single quotes"),
        ("timeout = 5".encode("utf-16"), "not UTF-8"),
        (b"timeout = ", "line 1"),
    ],
)
def test_a_mistake_is_named(data, words, laptop):
    laptop.config.write_bytes(data + b"\n")
    assert words in laptop.refused("push", "--all")


def test_a_remote_belongs_to_its_claude_directory(laptop, tmp_path):
    laptop.session("personal")
    work = {"CLAUDE_CONFIG_DIR": laptop.home / "work-claude"}
    laptop.ccsync("remote", "add", "work", tmp_path / "work", "--no-encrypt", "--default", env=work)

    for name in ("work", tmp_path / "work"):
        assert "belongs to ~/work-claude" in laptop.refused("push", name, "--all")
    assert laptop.ccsync("push", "--all", "--json").json["destination"] == "local"
    assert not laptop.ccsync("list", "local", "--all", "--json", "--claude-dir", "~/work-claude").json["sessions"]


def test_removing_a_remote_leaves_its_data(laptop, folder_store):
    assert "exists already" in laptop.refused("remote", "add", "shelf", "elsewhere")
    laptop.ccsync("remote", "remove", "shelf")
    assert "shelf" not in laptop.ccsync("remote", "list").out and (folder_store / "store.json").exists()
    assert "no remote" in laptop.refused("remote", "remove", "shelf")


def test_adding_a_remote_again_follows_the_flag(laptop, tmp_path):
    laptop.session("begin")
    laptop.ccsync("remote", "add", "disk", tmp_path / "disk", "--no-encrypt", "--code")
    shutil.rmtree(tmp_path / "disk")
    added = laptop.ccsync("remote", "add", "disk", tmp_path / "disk", "--json").json
    assert added["encrypted"] and added["code"] and "encrypt" not in laptop.config.read_text()
    assert set(laptop.actions("push", "disk").values()) == {"stored"}
