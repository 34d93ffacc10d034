"""The service as a process: only one runs, it ends when it is told to, and a new release takes its place."""

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ccsync.debug_log import background_log, logging_to
from ccsync.errors import CcsyncError
from ccsync.files.locks import StillBusy, locked
from ccsync.profile import Profile
from ccsync.service.client import IN_BACKGROUND, ask, detach, service_command
from ccsync.service.folder import Installed, ServiceFolder, host_key

log = logging.getLogger(__name__)

NOT_INSTALLED = ("the service is not set up", "Run `ccsync init`.")
_FINISH_SECONDS = 5  # for a transfer that is under way
_STOP_SECONDS = 15
_HANDOVER_SECONDS = 10
_STEADY_SECONDS, _UPGRADE_SECONDS = 2, 60


def run_service(folder: ServiceFolder, on_start: Callable[[], None], *, in_background: bool) -> None:
    """Returns only if another service is running. One in the foreground takes the place of that."""
    from ccsync.service.credentials import adopt_environment

    installed = folder.installed()
    if installed is None:
        raise CcsyncError(*NOT_INSTALLED)
    adopt_environment(installed)
    os.chdir(os.path.expanduser("~"))
    if sys.platform == "win32" and in_background:
        from ccsync.service.windows_copy import command_of_copy

        if command := command_of_copy():
            detach(
                [*command, *service_command(folder, installed)[len(installed.command) :], IN_BACKGROUND],
                dict(os.environ),
            )
            return
    if not in_background:
        stop_service(folder)
    with contextlib.ExitStack() as stack:
        if not _take_lock(folder, stack):
            return
        on_start()
        is_outdated = _serve(folder, installed)
    _end_children()
    if is_outdated:
        _replace(folder, in_background=in_background)
    os._exit(0)  # without waiting for a remote that hangs


def _take_lock(folder: ServiceFolder, stack: contextlib.ExitStack) -> bool:
    """Whoever has it may be starting, or ending."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while time.monotonic() < deadline and not ask(folder, {"ask": "status"}, 1):
        with contextlib.suppress(StillBusy):
            stack.enter_context(locked(Path(folder.lock_file), 0.1))
            return True
    return False


def _serve(folder: ServiceFolder, installed: Installed) -> bool:
    """Returns whether it is to be replaced: ccsync or how it is installed has changed, or it has grown."""
    stamp = _stamp_of(folder, installed)
    from ccsync.service.memory import MemoryKeeper
    from ccsync.service.server import Server
    from ccsync.service.service import Service

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # `ssh` must not ask on a terminal
    profile = Profile(folder.claude_dir)
    memory = MemoryKeeper()
    service = Service(folder, installed, profile)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    with background_log(profile.state), logging_to(service.notices), contextlib.suppress(KeyboardInterrupt):
        log.debug("the service has started")
        server = Server(service)
        try:
            service.start()
            server.start()
            folder.write(folder.address_name, server.address)
            while not (service.is_ending or memory.has_outgrown) and _stamp_of(folder, installed) == stamp:
                service.tick()
                memory.tidy_if_due()
                service.sleep()
            return not service.is_ending
        finally:
            folder.remove(folder.address_name)
            service.close(_FINISH_SECONDS)
            log.debug("the service has ended")
    return False


def _stamp_of(folder: ServiceFolder, installed: Installed) -> object:
    """Returns something that changes with an upgrade, an install, or the name of this host."""
    stamps: list[object] = [host_key()]
    for path in (folder.file("installed.json"), installed.command[0], __file__):
        try:
            found = os.stat(path)
            stamps.append((found.st_ino, found.st_mtime_ns, found.st_size))
        except OSError:
            stamps.append(None)
    return stamps


def _replace(folder: ServiceFolder, *, in_background: bool) -> None:
    """Runs what is installed now, once an upgrade has come to rest. It returns if ccsync has been removed."""
    deadline, last = time.monotonic() + _UPGRADE_SECONDS, None
    while (installed := folder.installed()) and time.monotonic() < deadline:
        stamp = _stamp_of(folder, installed)
        if stamp == last and os.access(installed.command[0], os.X_OK):
            _become([*service_command(folder, installed), *([IN_BACKGROUND] if in_background else [])])
        last = stamp
        time.sleep(_STEADY_SECONDS)


def _become(command: list[str]) -> NoReturn:
    if sys.platform != "win32":
        os.execv(command[0], command)  # a service manager goes on seeing the same process
    detach([*command, IN_BACKGROUND], dict(os.environ))
    os._exit(0)


def _end_children() -> None:
    """A stalled `ssh` would stay for a long time."""
    import psutil

    children = psutil.Process().children()
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.terminate()
    psutil.wait_procs(children, 1)


def stop_service(folder: ServiceFolder) -> bool:
    """Ends this host's service, and waits until it has gone. Returns whether one was running."""
    if not os.path.isdir(folder.path) or _is_free(folder, 0):
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        ask(folder, {"ask": "stop"}, 1)  # one that is just starting does not listen yet
        if _is_free(folder, 0.5):
            return True
    raise CcsyncError("the service does not stop", "End its process: the command line has `ccsync service run`.")


def _is_free(folder: ServiceFolder, seconds: float) -> bool:
    with contextlib.suppress(StillBusy), locked(Path(folder.lock_file), seconds):
        return True
    return False
