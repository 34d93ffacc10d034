"""Stand-ins for a Mac. As on APFS, a name keeps its spelling, and is found in any case and any Unicode form."""

import os
import posixpath
import unicodedata

from ccsync.files.local import LocalFiles
from tests.rigs.needs import linux_only
from tests.rigs.windows_sftp import WindowsServer, found_blindly


def _key(name):
    return unicodedata.normalize("NFD", name).casefold()


def make_a_mac(computer, monkeypatch):
    """For runs in this process: ccsync's file interface finds what lies in that home as APFS would."""
    linux_only()
    home = str(computer.home)

    def on_disk(path):
        return str(found_blindly(computer.home, path[len(home) :], _key)) if path.startswith(home) else path

    monkeypatch.setattr("ccsync.files.local._native", on_disk)
    monkeypatch.setattr(LocalFiles, "macos", property(lambda files: os.environ["HOME"] == home))
    return computer


class MacServer(WindowsServer):
    """An account that is limited to SFTP. Like OpenSSH's, its REALPATH leaves the spelling as it was asked."""

    name, home_path = "mac", "/Users/bob"

    def canonical(self, path):
        return posixpath.normpath(posixpath.join(self.home_path, path))

    def on_disk(self, path):
        return found_blindly(self.drive, path, _key)
