"""Keeps a folder of objects small. git stores each version of a file whole until one pack has them all."""

import re
from collections.abc import Iterable, Sequence

from ccsync.files.interface import Stat, remove_tree
from ccsync.git.objects import Objects
from ccsync.git.repository import NO_DOWNLOADS, encoded
from ccsync.model.limits import MIB

_COMPACTED = "compact"
_ALONE = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": "", **NO_DOWNLOADS}
_PACK = ("-c", "pack.windowMemory=256m", "pack-objects", "--quiet", "--non-empty", "--delta-base-offset", "--depth=250")


def add_pack(objects: Objects, tips: Sequence[str], without: Iterable[str], *, is_only_writer: bool = False) -> None:
    """Gives the first of ccsync's folders what it lacks of `tips`, other than what the commits in `without` have.

    The folder's only writer also removes what a git that was killed has left there.
    """
    listing = _listing(objects)
    if is_only_writer:
        objects.files.remove([_path(objects, name) for name in listing if name.startswith("tmp_")])
    kept = [f"--keep-pack={name}" for name in _packs(listing)]
    revisions = encoded([*tips, *(f"^{commit}" for commit in set(without) if commit)], "\n")
    objects.git(*_PACK, "--revs", "--missing=allow-any", *kept, _path(objects, "pack"), feed=revisions)


def compact(objects: Objects, period: str = "") -> None:
    """Puts what is new in the first of ccsync's folders into one pack, once that is worth rewriting the last one.

    The packs of other periods stay as they are, so that each can expire as a whole.
    """
    packs, prefix = _packs(_listing(objects)), f"{_COMPACTED}{period}-"
    others = [name for name in packs if name.startswith(_COMPACTED) and not name.startswith(prefix)]
    last = sum(stat.size for name, stat in packs.items() if name.startswith(prefix))
    added = [stat.size for name, stat in packs.items() if not name.startswith(_COMPACTED)]
    loose = re.search(r"(?m)^size: (\d+)", objects.git("count-objects", "-v", environment=_ALONE))
    if sum(added) + 1024 * int(loose[1] if loose else 0) < max(last // 2, MIB) and len(added) < 50:
        return
    ids = objects.output("cat-file", "--batch-all-objects", "--batch-check=%(objectname)", environment=_ALONE)
    kept = [f"--keep-pack={name}" for name in others]
    made = objects.git(*_PACK, *kept, _path(objects, prefix[:-1]), feed=ids, environment=_ALONE).split()
    spare = packs.keys() - {*others, *(f"{prefix}{name}.pack" for name in made)}
    stems = [_path(objects, name.removesuffix(".pack")) for name in spare]
    objects.files.remove([f"{stem}.{suffix}" for suffix in ("idx", "rev", "pack") for stem in stems])
    objects.git("prune-packed", "--quiet", environment=_ALONE)


def keep_only(objects: Objects, tips: Sequence[str]) -> None:
    """Takes out of the first of ccsync's folders all that these commits do not need."""
    packs, folder = _packs(_listing(objects)), objects.below(objects.own[0], "objects")
    made = objects.git(*_PACK, "--revs", "--local", _path(objects, "pack"), feed=encoded(tips, "\n")).split()
    stems = [
        _path(objects, name.removesuffix(".pack")) for name in packs.keys() - {f"pack-{name}.pack" for name in made}
    ]
    objects.files.remove([f"{stem}.{suffix}" for suffix in ("idx", "rev", "pack") for stem in stems])
    (listing,) = objects.files.list_folders([folder])
    for name in () if isinstance(listing, OSError) else listing:
        if len(name) == 2:  # a folder of loose objects
            remove_tree(objects.files, objects.below(folder, name))


def _packs(listing: dict[str, Stat]) -> dict[str, Stat]:
    """Returns the packs that are whole. git writes the idx last."""
    return {name: stat for name, stat in listing.items() if name.endswith(".pack") and f"{name[:-4]}idx" in listing}


def _listing(objects: Objects) -> dict[str, Stat]:
    (listing,) = objects.files.list_folders([objects.below(objects.own[0], "objects/pack")])
    if isinstance(listing, OSError):
        raise listing
    return listing


def _path(objects: Objects, name: str) -> str:
    return objects.below(objects.own[0], f"objects/pack/{name}")
