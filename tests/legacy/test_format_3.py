"""What format 3 wrote stays readable. The sample is made up, and must never be written anew.

It is one session, whose turns were pushed from Linux and from Windows by turns.
"""

import os
import shutil
from pathlib import Path

from tests.rigs.sessions import records

SAMPLES = Path(__file__).parents[1] / "frozen/format-3"


def test_the_store_with_stretches_from_two_systems(desktop, tmp_path):
    project = desktop.project()
    desktop.ccsync("remote", "add", "shelf", shutil.copytree(SAMPLES / "store", tmp_path / "store"), "--no-encrypt")
    desktop.ccsync("store", "verify", "shelf", "--read-data")
    desktop.ccsync("store", "verify", "shelf", "--rebuild")
    desktop.ccsync("pull", "shelf", "on Linux", "--to", project)

    (session,) = desktop.sessions().values()
    assert session.prompts == ["on Linux", "on Windows", "on Linux again", "on Windows again"]
    lines = records(session.data + (session.folder / "subagents/agent-a1.jsonl").read_bytes())
    assert {each["cwd"] for each in lines if "cwd" in each} == {str(project)}
    backups = [each["snapshot"]["trackedFileBackups"] for each in lines if "snapshot" in each]
    assert [each[f"src{os.sep}main.py"]["realParentDir"] for each in backups] == 4 * [str(project / "src")]
    answers = [each["message"]["content"][0]["text"] for each in lines if each["type"] == "assistant"]
    assert answers == 2 * ["Done, in /home/sample/code/app.", r"Done, in C:\Users\sample\work\app."]
