"""A bundle goes from Linux to Windows Python under Wine and back. `.ci/windows` runs this."""

import shlex
import shutil
import subprocess

from tests.rigs.needs import OUTER_ENVIRONMENT
from tests.rigs.real_client import history_is_intact


def test_the_client_resumes_and_rewinds_after_a_stay_on_windows(laptop, desktop, computer, client):
    windows = computer("windows", "Cy")
    home = "Z:" + str(windows.home).replace("/", "\\")
    variables = {"USERPROFILE": home, "WIN_PD_OVERRIDE_APPDATA": home, "WIN_PD_OVERRIDE_LOCAL_APPDATA": home}
    # Wine sets some of these itself, so they are set from inside.
    program = f"import os; os.environ.update({variables!r}); from ccsync.__main__ import main; main()"

    def ccsync_on_windows(*arguments):
        command = [*shlex.split(OUTER_ENVIRONMENT["CCSYNC_TEST_WINDOWS_PYTHON"]), "-c", program, *arguments]
        done = subprocess.run(command, cwd=windows.cwd, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr

    laptop.project()
    session_id, before = client.record_busy_session(laptop)
    laptop.ccsync("pack", "-o", windows.project("src/app") / "in.ccsync")
    ccsync_on_windows("unpack", "in.ccsync", "--to", ".")
    assert windows.find(session_id).project == f"{home}\\src\\app"
    assert b'"src\\\\main.py"' in windows.find(session_id).data
    ccsync_on_windows("pack", "-o", "out.ccsync")
    shutil.copytree(laptop.cwd, desktop.project("work/app"), dirs_exist_ok=True)
    shutil.rmtree(laptop.home)

    desktop.ccsync("unpack", windows.cwd / "out.ccsync", "--to", ".")

    assert history_is_intact(before, client.say(desktop, "go on", "--continue"))
    client.rewind_to_start(desktop, session_id)
    assert (desktop.cwd / "src/main.py").read_text() == "print('v1')\n"
