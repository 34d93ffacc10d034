"""The ignored files that the config's `carry` names."""

import re
from collections.abc import Collection, Sequence

from ccsync.files.interface import Write, raise_first
from ccsync.files.streams import from_bytes
from ccsync.git.repository import NoCheckout, Repository, as_file_name, encoded


def find_carried(repository: Repository, patterns: Sequence[str]) -> list[str]:
    """Returns the ignored files that match, with the other versions that were kept beside them."""
    if not repository.files.stat([repository.below(repository.path, ".git")], follow=True)[0]:
        return []
    paths = [f":(glob){pattern}{ending}" for pattern in patterns for ending in ("", "/**", ".from-*")]
    names = repository.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths)
    return [as_file_name(name) for name in names if not name.endswith("/")]


def is_tracked(repository: Repository, name: str) -> bool:
    has_git = repository.files.stat([repository.below(repository.path, ".git")], follow=True)[0]
    return bool(has_git and repository.git("ls-files", "--", f":(literal){name}"))


def keep_ignored(repository: Repository, paths: Collection[str]) -> None:
    """Has git ignore these files in this clone, so that none is committed, or travels as an untracked file."""
    try:
        exclude = repository.below(repository.find_git_folders().common, "info/exclude")
    except NoCheckout:
        return
    names = ["/".join(parts) for path in paths if (parts := repository.naming.parts_below(path, repository.path))]
    ignored = (
        repository.answer("check-ignore", "-z", "--stdin", feed=encoded(f"./{name}" for name in names)) or ""
    ).split("\0")
    lines = ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) for name in names if f"./{name}" not in ignored]
    if lines:
        repository.files.make_folders([exclude.removesuffix("exclude")[:-1]])
        raise_first(repository.files.write([Write(exclude, from_bytes(encoded(["", *lines], "\n")), append=True)]))
