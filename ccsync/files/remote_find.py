"""Lists whole trees on a Linux machine with one `find`, where SFTP takes four requests for each folder."""

from collections.abc import Sequence

from ccsync.files.interface import Files, FileType, Stat

WORTH_IT = 200  # the number of folders from which `find` is faster

# Prints each entry's type, mode, size, mtime, depth and path.
_FIND = """xargs -0 sh -c 'exec find -H "$@" -maxdepth 3 -printf "%y %m %s %Ts %d %p\\0"' find"""
_MAX_DEPTH = "3"
_KINDS: dict[str, FileType] = {"f": "file", "d": "dir", "l": "link"}


def find_below(files: Files, folders: Sequence[str]) -> dict[str, dict[str, Stat]]:
    """Returns the listings of these folders and of some below them, by path.

    It returns none if anything was amiss: SFTP then tells what.
    """
    done = files.run(["sh", "-c", _FIND], feed="\0".join(folders).encode("utf-8", "surrogateescape"))
    if done is None or done.code or done.errors or not done.output.endswith(b"\0"):
        return {}
    listings: dict[str, dict[str, Stat]] = {}
    try:
        for entry in done.output[:-1].decode("utf-8", "surrogateescape").split("\0"):
            kind, mode, size, mtime, depth, path = entry.split(" ", 5)
            if kind == "d" and depth != _MAX_DEPTH:
                listings[path] = {}
            if depth != "0":
                folder, _, name = path.rpartition("/")
                listings[folder][name] = Stat(_KINDS.get(kind, "other"), int(size), int(mtime), int(mode, 8))
    except (ValueError, KeyError):  # it is not GNU's find
        return {}
    return listings
