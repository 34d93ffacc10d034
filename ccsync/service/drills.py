"""Has the weekly drill run, in a process of its own: it may take long, and must hold up no push."""

import os
import subprocess
import time

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.health.drill_record import DrillRecord
from ccsync.service.client import detach
from ccsync.service.folder import Installed, ServiceFolder

_FIRST_SECONDS = _AGAIN_SECONDS = 3600  # until the first drill of a store, and after one that did not get through


class Drills:
    def __init__(self, folder: ServiceFolder, installed: Installed) -> None:
        self._command = [*installed.command, "store", "verify", "--drill", "--claude-dir", folder.claude_dir]
        self._command += ["--", installed.remote] if installed.remote else []
        self._process: subprocess.Popen[bytes] | None = None

    def start_if_due(self, remote: Endpoint) -> None:
        record = DrillRecord.of(remote)
        if not remote.is_store or self.is_running():
            return
        if not record.due:
            replace(record, due=time.time() + _FIRST_SECONDS).save(remote)
        elif not time.time() < record.due < time.time() + 8 * 86_400:
            replace(record, due=time.time() + _AGAIN_SECONDS).save(remote)
            self._process = detach(self._command, dict(os.environ))

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def stop(self) -> None:
        if self._process and self.is_running():
            self._process.terminate()
            self._process.wait()
