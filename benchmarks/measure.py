"""Times one command and takes its peak memory."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so the parent is this bare interpreter and not the harness.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss)
"""
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchmarkError(Exception):
    """A tool is missing, failed, or did not do its work: its time would mean nothing."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_mb: float  # Resident memory of the command, or of its largest child.
    output: bytes = b""


def measure(command: Sequence[str], env: dict[str, str], good_exits: Sequence[int], feed: bytes) -> Sample:
    os.sync()  # Or this command would pay for writing what the one before left in the page cache.
    launcher = subprocess.run(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, *command],
        env=env,
        cwd=env["HOME"],
        input=feed,
        capture_output=True,
    )
    output = launcher.stderr[-2000:].decode(errors="replace")
    if launcher.returncode:
        raise BenchmarkError(f"could not start {command[0]}:\n{output}")
    exit_code, seconds, maxrss = launcher.stdout.split()
    if int(exit_code) not in good_exits:
        raise BenchmarkError(f"{shlex.join(command)} exited with {int(exit_code)}:\n{output}")
    return Sample(float(seconds), int(maxrss) * MAXRSS_UNIT / 1e6, launcher.stderr)
