"""`history.jsonl`: the typed prompts behind the up-arrow, of all sessions in one file.

It is never cleaned up and can be very large, so everything here works on streams.
"""

import hashlib
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from ccsync.claude.lines import batches_of_lines, is_object, members, quoted, spliced, string_at
from ccsync.claude.relocation import Relocation
from ccsync.model.inventory import Content

_PASTE = re.compile(rb'"contentHash":[ \t]*"([0-9a-f]{1,64})"')


class PromptLines(NamedTuple):
    """Some whole lines of the history."""

    content: Content
    size: int
    sha256: str
    line_count: int
    first_sha256: str  # of the first line, without its newline
    pastes: list[str]  # the names of the files in `paste-cache` that they stand for


class _Prompt(Struct, gc=False):
    sessionId: str = ""
    timestamp: Raw = Raw()
    display: Raw = Raw()


class _InProject(Struct, gc=False):
    project: str = ""


_decode = msgspec.json.Decoder(_Prompt).decode
_decode_project = msgspec.json.Decoder(_InProject).decode


def _identify(line: bytes) -> tuple[str, bytes]:
    """Returns the line's session id, and a key that tells it from that session's other lines."""
    try:
        prompt = _decode(line)
    except (ValueError, RecursionError):
        return _identify_slowly(line)
    return prompt.sessionId, bytes(prompt.timestamp) + bytes(prompt.display)


def _identify_slowly(line: bytes) -> tuple[str, bytes]:
    """Does the same for a line that msgspec refuses, such as one with a lone surrogate."""
    found = members(line) if is_object(line) else {}
    key = b""
    for name in ("timestamp", "display"):
        if name in found:
            start, end = found[name].value
            key += line[start:end]
    session_id = string_at(line, found["sessionId"].value) if "sessionId" in found else ""
    return session_id or "", key


def session_of(line: bytes) -> str | None:
    return _identify(line)[0] or None


def project_if_older(session_ids: Collection[str], line: bytes) -> str | None:
    """Returns the project of a prompt that belongs to none of these sessions, and None for any other line."""
    session_id, key = _identify(line)
    return _project_of(line) if key and session_id not in session_ids else None


def without_sessions(chunks: Iterable[bytes], session_ids: Collection[str]) -> Iterator[bytes]:
    for lines in batches_of_lines(chunks):
        yield b"".join(line for line in lines if session_of(line) not in session_ids)


def described(content: Content) -> PromptLines:
    """Reads the lines once, and returns them with what a manifest tells."""
    digest, size, count, first, pastes = hashlib.sha256(), 0, 0, b"", set[bytes]()
    for lines in batches_of_lines(content()):
        data = b"".join(lines)
        digest.update(data)
        size, count, first = size + len(data), count + len(lines), first or lines[0]
        pastes.update(_PASTE.findall(data))
    names = sorted(f"{paste.decode()}.txt" for paste in pastes)
    first_sha256 = hashlib.sha256(first.removesuffix(b"\n")).hexdigest()
    return PromptLines(content, size, digest.hexdigest(), count, first_sha256, names)


def _project_of(line: bytes) -> str:
    try:
        return _decode_project(line).project
    except (ValueError, RecursionError):
        project = members(line).get("project") if is_object(line) else None
        return (project and string_at(line, project.value)) or ""


class KnownPrompts:
    """Tells the prompts that a history has from those that it lacks, whichever machine they come from."""

    def __init__(self, history: Iterable[bytes]) -> None:
        self._digests: set[bytes] = set()
        for lines in batches_of_lines(history):
            for line in lines:
                owner, key = _identify(line.removeprefix(BOM_UTF8))
                self._digests.update((_digest(key), _digest(_moment(owner, key))))

    def add(self, owner: str, key: bytes) -> bool:
        """Returns whether the prompt is new. It is not if the history has it with other words, as after an edit."""
        if _digest(key) in self._digests or _digest(_moment(owner, key)) in self._digests:
            return False
        self._digests.add(_digest(key))
        return True


def _moment(owner: str, key: bytes) -> bytes:
    """Returns a prompt's session and time, or its key if it has no time."""
    time = key.partition(b'"')[0]
    return b"%b %b" % (owner.encode("utf-8", "replace"), time) if owner and time else key


def with_corrected_words(history: Iterable[bytes], session_id: str, edited: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the history, with the session's prompts in the words that `edited` has for them."""
    theirs = [line for lines in batches_of_lines(edited) for line in lines]
    keys = {_identify(line)[1] for line in theirs}
    by_moment = {_moment(session_id, _identify(line)[1]): line for line in theirs}

    def as_edited(line: bytes) -> bytes:
        owner, key = _identify(line)
        other = by_moment.get(_moment(owner, key)) if key not in keys else None
        if other is None:
            return line
        return _ended(_with_strings(other, {"sessionId": lambda _: owner, "project": lambda _: _project_of(line)}))

    for lines in batches_of_lines(history):
        yield b"".join(map(as_edited, lines))


def _digest(key: bytes) -> bytes:
    """A key holds the prompt's whole text, which would take too much memory."""
    return hashlib.blake2b(key, digest_size=15).digest()


def unknown_lines(incoming: Iterable[bytes], known: KnownPrompts, project: str) -> Iterator[bytes]:
    """Yields the prompts that are not known, as those of `project`. From then on they are known."""
    for lines in batches_of_lines(incoming):
        added = []
        for line in lines:
            owner, key = _identify(line)
            if key and known.add(owner, key):
                added.append(_ended(_with_project(line, lambda old: project or old)))
        yield b"".join(added)


def missing_lines(
    incoming: Iterable[bytes], present: Iterable[bytes], session_id: str, relocation: Relocation
) -> Iterator[bytes]:
    """Yields the lines of `incoming` that `present` lacks, rewritten for this session in its new place."""
    known, new_path = KnownPrompts(present), cache(relocation.path)
    for lines in batches_of_lines(incoming):
        added = []
        for line in lines:
            owner, key = _identify(line)
            if owner and known.add(session_id, key):
                if owner != session_id:
                    line = _with_strings(line, {"sessionId": lambda _: session_id})
                added.append(_ended(_with_project(line, new_path)))
        yield b"".join(added)


def _ended(line: bytes) -> bytes:
    return line if line.endswith(b"\n") else line + b"\n"


def _with_project(line: bytes, new_path: Callable[[str], str]) -> bytes:
    """Returns the line with its project passed through `new_path`. Finding its place is slow, and often needless."""
    project = _project_of(line)
    if new_path(project) == project:
        return line
    return _with_strings(line, {"project": new_path})


def _with_strings(line: bytes, rewrites: dict[str, Callable[[str], str]]) -> bytes:
    """Returns the line with the string under each key of `rewrites` passed through that key's function."""
    edits = []
    for key, member in members(line).items():
        if key not in rewrites:
            continue
        old = string_at(line, member.value)
        if old is None:
            continue
        new = rewrites[key](old)
        if new != old:
            edits.append((member.value, quoted(new)))
    return spliced(line, edits)


def projects_in(history: Iterable[bytes]) -> set[str]:
    return {_project_of(line) for lines in batches_of_lines(history) for line in lines} - {""}


def with_projects_moved(history: Iterable[bytes], new_paths: Mapping[str, str]) -> Iterator[bytes]:
    """Yields the history with these projects at their new paths."""
    for lines in batches_of_lines(history):
        yield b"".join(_with_project(line, lambda old: new_paths.get(old, old)) for line in lines)
