"""`ccsync serve`, which another ccsync starts over SSH. That one waits for it, so it does without click."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait

import msgspec

from ccsync.far.greeting import GREETING, PROTOCOL, REFUSAL, Introduction
from ccsync.far.standard_streams import StandardStreams
from ccsync.files.interface import TIMED_OUT, Completed
from ccsync.files.private import cache_folder, data_folder
from ccsync.files.system import MACOS, tune_for_one_command
from ccsync.model.release import VERSION


def serve(protocol: str = "", *arguments: str) -> None:
    """Works for the ccsync at the other end of an SSH connection. That one goes on over SFTP if this one fails."""
    if protocol != str(PROTOCOL):
        _refuse(f"it is version {VERSION} and speaks protocol {PROTOCOL}")
    if not all(os.access(folder, os.W_OK) for folder in (cache_folder(), data_folder())):
        _refuse("it cannot write to its own folders")
    tune_for_one_command()
    stall_seconds, shell_seconds, questions = float(arguments[0]), float(arguments[1]), arguments[2]
    stream = StandardStreams(stall_seconds)
    with ThreadPoolExecutor(2) as pool:
        stream.write(GREETING)
        shell = pool.submit(_ask_shell, questions, shell_seconds)

        def introduce() -> None:
            while not wait([shell], stall_seconds / 4).done:
                stream.write(b" ")  # a sign of life
            home = os.fsencode(os.path.realpath(os.path.expanduser("~")))
            stream.write(msgspec.json.encode(Introduction(home, MACOS, shell.result())) + b"\n")

        introducing = pool.submit(introduce)  # so that the other side's first requests are on their way meanwhile
        from ccsync.far import server
        from ccsync.far.link import Link

        introducing.result()
    server.serve(Link(stream, "the other machine", stall_seconds))


def _refuse(why: str) -> None:
    sys.stdout.buffer.write(REFUSAL + why.encode() + b"\n")
    sys.exit(1)


def _ask_shell(questions: str, seconds: float) -> Completed:
    # A file, not a pipe: a program that a start-up file leaves behind would keep a pipe open for ever.
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(["sh", "-c", questions], stdout=output, stderr=subprocess.DEVNULL, timeout=seconds)
            code = done.returncode
        except subprocess.TimeoutExpired:
            code = TIMED_OUT
        output.seek(0)
        return Completed(code, output.read(), "")
