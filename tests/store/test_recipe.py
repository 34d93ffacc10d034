"""The recipe in docs/formats.md gets a session out with age, zstd and tar."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.rigs.needs import need_program

DOCS = Path(__file__).parents[2] / "docs/formats.md"


@pytest.mark.slow
@pytest.mark.real_scrypt
def test_the_recipe(laptop, monkeypatch):
    pty = pytest.importorskip("pty")
    programs = {os.path.dirname(need_program(name)) for name in ("age", "zstd", "tar")}
    monkeypatch.setattr("ccsync.store.uploads.PART_BYTES", 8000)
    store = laptop.home / "store"
    laptop.ccsync("remote", "add", "vault", store, "--default")
    session = laptop.session("the one").with_sidecars().say("x" * 20_000)
    laptop.session("another")
    for prompt in ("second", "third", "fourth", "fifth"):
        if prompt == "fourth":  # from here on, the deltas go by turns
            monkeypatch.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 0)
        if prompt == "third":  # from here on, the bundles have another key
            laptop.ccsync("store", "passwd", env={"CCSYNC_NEW_PASSPHRASE": "a new one"})
        laptop.ccsync("push")
        session.say(prompt)
    laptop.ccsync("push")
    listing, restoring = re.findall(r"(?s)```sh\n(.*?)```", DOCS.read_text("utf-8").partition("## Without ccsync")[2])

    def run(script):
        ours, theirs = pty.openpty()  # age reads a passphrase from the terminal only
        os.write(ours, b"a new one\n")
        options = {"capture_output": True, "text": True, "timeout": 60, "preexec_fn": lambda: os.login_tty(theirs)}
        env = laptop.env | {"PATH": os.pathsep.join([*programs, laptop.env["PATH"]])}
        subprocess.run(["bash", "-c", f"exec >~/said\n{script}"], cwd=store, env=env, **options)
        for end in (ours, theirs):
            os.close(end)
        return (laptop.home / "said").read_text()

    newest = [line for line in run(listing).splitlines() if "the one" in line][-1].split()[1]
    run(listing.partition("\n")[2] + restoring.replace("NAME", newest))

    restored = laptop.home / "restored" / session.id
    assert (restored / "transcript.jsonl").read_bytes() == session.data
    assert (restored / "file-history/0123abcd@v1").read_text() == "print('v1')\n"
