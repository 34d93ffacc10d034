"""A missing rig skips a test on a user's machine, and fails it in CI."""

import os
import shutil
import sys

import pytest

OUTER_ENVIRONMENT = dict(os.environ)  # taken before any test replaces it
# The folder of a git to use in place of the system's.
OTHER_GIT = [folder] if (folder := OUTER_ENVIRONMENT.get("CCSYNC_TEST_GIT")) else []


def need(is_there, what):
    if not is_there:
        (pytest.fail if OUTER_ENVIRONMENT.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    folders = [*(OTHER_GIT if name == "git" else []), OUTER_ENVIRONMENT.get("PATH", os.defpath)]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if os.name == "nt" and not found:
        pytest.skip(f"needs {name}")
    need(found, name)
    return found


def linux_only():
    if sys.platform != "linux":
        pytest.skip("its stand-in is built on Linux")


def posix_only():
    if os.name == "nt":
        pytest.skip("does not apply to Windows")
