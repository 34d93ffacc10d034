"""On Windows the service runs from a copy of ccsync: a file that is in use cannot be replaced by an upgrade."""

import contextlib
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from ccsync.files.locks import locked
from ccsync.files.private import data_folder, name_for, private_folder

COPIES = "service-copy"
_MAIN = "import site, sys; site.addsitedir(sys.argv.pop(1)); from ccsync.__main__ import main; main()"


def command_of_copy() -> list[str]:
    """Returns the command to go on with. Empty if this process will do.

    pythonw has no console, so each git and ssh would open a window.
    """
    python = Path(getattr(sys, "_base_executable", sys.executable)).with_name("python.exe")
    if sys.prefix != sys.base_prefix:
        return [str(python), "-P", "-S", "-c", _MAIN, str(copy_of(Path(sysconfig.get_path("purelib"))))]
    return [str(python), "-P", "-m", "ccsync"] if Path(sys.executable).stem.lower() == "pythonw" else []


def copy_of(packages: Path) -> Path:
    """Returns a copy of the installed packages as they are now, and removes those of earlier releases."""
    records = sorted(f"{path} {path.stat().st_mtime_ns}" for path in packages.glob("*.dist-info/RECORD"))
    top = private_folder(data_folder() / COPIES)
    copy = top / name_for(*records)[:8]
    with locked(top / "lock"):
        if not copy.exists():
            shutil.rmtree(top / "new", ignore_errors=True)
            shutil.copytree(packages, top / "new")
            os.rename(top / "new", copy)
        for old in (each for each in top.iterdir() if each.is_dir() and each != copy):
            with contextlib.suppress(OSError):  # Windows refuses while another config directory's service uses it
                shutil.rmtree(old.rename(top / "new"))
    return copy
