"""A missing rig skips a test on a user's machine, and fails it in CI."""

import os
import shutil
import sys

import pytest

OUTER_ENVIRONMENT = dict(os.environ)  # taken before any test replaces it


def need(is_there, what):
    if not is_there:
        (pytest.fail if OUTER_ENVIRONMENT.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    found = shutil.which(name, path=OUTER_ENVIRONMENT.get("PATH"))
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
