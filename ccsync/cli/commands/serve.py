"""`ccsync serve`, which another ccsync starts over SSH."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import click

from ccsync.far.greeting import GREETING, fingerprint
from ccsync.far.link import Link
from ccsync.far.standard_streams import StandardStreams
from ccsync.files.interface import TIMED_OUT, Completed
from ccsync.files.private import cache_folder, data_folder


@click.command("serve", hidden=True)
@click.argument("version")
@click.argument("stall_seconds", type=float)
@click.argument("shell_seconds", type=float)
@click.argument("questions")
def command(version: str, stall_seconds: float, shell_seconds: float, questions: str) -> None:
    """Work for the ccsync at the other end of an SSH connection. That one goes on over SFTP if this one fails."""
    if version != fingerprint():
        raise click.ClickException("The two machines have different versions of ccsync.")
    if not all(os.access(folder, os.W_OK) for folder in (cache_folder(), data_folder())):
        raise click.ClickException("ccsync cannot write to its own folders.")
    stream = StandardStreams(stall_seconds)
    with ThreadPoolExecutor(1) as pool:
        shell = pool.submit(_ask_shell, questions, shell_seconds)  # it starts while the rest is imported
        stream.write(GREETING)
        link = Link(stream, "the other machine", stall_seconds)

        from ccsync.far.server import serve

        serve(link, os.path.realpath(os.path.expanduser("~")), shell.result)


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
