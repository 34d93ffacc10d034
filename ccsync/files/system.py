"""What this machine's system needs done in a way of its own. The hook imports it, so it imports next to nothing."""

import os
import sys
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar

T = TypeVar("T")

WINDOWS = sys.platform == "win32"
MACOS = sys.platform == "darwin"
_PAUSES = (0.01, 0.04, 0.1, 0.35, 0.5)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def private_folder_mode() -> int:
    """Returns the mode for a folder that only the user may open.

    On Windows a folder inherits that from the user's profile. There 0o700 gives it to its owner instead, and in an
    elevated shell that is the administrators, not the user.
    """
    return 0o777 if WINDOWS else 0o700


def patiently(action: Callable[..., T], *arguments: Any) -> T:
    """Renames, removes or opens a file. Windows refuses while a virus scanner has it open, so it tries for 1 s."""
    for pause in _PAUSES if WINDOWS else ():
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(pause)
    return action(*arguments)


def flush_drive_cache(descriptor: int) -> None:
    """Has the drive write out all that it has been given. Only on macOS does fsync leave that undone."""
    if sys.platform == "darwin":
        import contextlib
        import fcntl

        with contextlib.suppress(OSError):  # a network share has no drive to ask
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def is_terminal(stream: IO[str] | None) -> bool:
    """Whether a person can be asked on this stream. On Windows, `isatty` is true of NUL too."""
    if stream is None or not stream.isatty():
        return False
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))
    return True


def find_program(name: str) -> str | None:
    """Returns the path of a program on the PATH.

    Windows would look in the current folder first, which may be a stranger's repository. And npm installs a shell
    script named `claude` beside the `claude.cmd` that Windows can run.
    """
    import shutil

    if not WINDOWS:
        return shutil.which(name)
    endings = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    names = [name] if os.path.splitext(name)[1].lower() in endings else [name + ending for ending in endings]
    folders = [""] if os.path.dirname(name) else [each.strip('"') for each in os.get_exec_path() if each]
    paths = (os.path.join(folder, each) for folder in folders for each in names)
    return next(filter(os.path.isfile, paths), None)


def tune_for_one_command() -> None:
    """Sets up how a process of ccsync's own handles memory. A program that uses the API keeps its settings."""
    import atexit
    import gc

    gc.set_threshold(300_000)  # an inventory is many small objects that all stay
    atexit.register(gc.freeze)  # nor need they be collected on the way out
    _return_large_blocks()


def tune_for_staying() -> None:
    """Has garbage collected more often again, in a process that goes on from one transfer to the next."""
    import gc

    gc.set_threshold(50_000)


def _return_large_blocks() -> None:
    """Has glibc give each large block of memory back when it is freed.

    Left alone it keeps those of up to 32 MB, and a long session's outlines then raise the peak by a third.
    """
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none, and needs none
            mallopt(_M_MMAP_THRESHOLD, 4 << 20)
            mallopt(_M_TRIM_THRESHOLD, 32 << 20)  # the first call would leave this at 128 kB, which is slow
            mallopt(_M_ARENA_MAX, 1)  # or what one thread has freed is of no use to the others


def return_free_memory() -> None:
    """Has glibc give back all that has been freed. A process that stays would otherwise keep its peak."""
    if sys.platform == "linux":
        import ctypes

        if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            malloc_trim(0)
