"""Programs over SSH, in a shell that stays open."""

import os


def test_one_shell_runs_one_program_after_another(files, desktop):
    parents = {files.run(["sh", "-c", "echo $SSH_CONNECTION; ps -o sid= $$"]).output for _ in range(3)}
    assert len(parents) == 1
    for feed in (b"", b"-n %s \\0 '", bytes(range(256)) + b"1\n\n", os.urandom(200_000)):
        assert files.run(["cat"], feed=feed) == (0, feed, "")
    word = "it's $(x) `y`\n*\udcff"
    done = files.run(["sh", "-c", 'printf %s "$0$A$PWD"; echo no 1 >&2; exit 3', word], {"A": word}, folder="/")
    assert done == (3, os.fsencode(f"{word}{word}/"), "no 1\n")
    assert files.run(["no-such-program"]) is None
    assert files.run(["true"], folder=str(desktop.home / "gone")).code != 0
