"""Relocation changes bookkeeping paths, and not one byte besides."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccsync.claude.bookkeeping import masked_hash
from ccsync.claude.folders import folder_name
from ccsync.claude.relocation import Relocation
from ccsync.claude.rewrite import TranscriptRewrite
from ccsync.claude.scanner import scan
from ccsync.model.place import Place
from tests import readers
from tests.rigs.sessions import line


def place(style, home, project):
    config = home + ("\\" if style == "windows" else "/") + ".claude"
    return Place(style, home, config, "m", project, folder_name(project), project, project)


LINUX, MAC = place("posix", "/home/ana", "/home/ana/app"), place("posix", "/Users/bob", '/Volumes/é "x"/app')
WINDOWS, SHARE = place("windows", "C:\\Users\\Cy", "C:\\src\\app"), place("windows", "D:\\me", "\\\\nas\\work\\app")

PATHS = st.sampled_from(["/home/ana/app", "/home/ana/app/src", "/home/ana/apple", "/home/ana/.claude/x", "/etc", "a/b"])
KEYS = st.sampled_from(
    [
        *("cwd", "relocatedCwd", "message", "toolUseResult", "persistedOutputPath", "worktreeSession", "worktreePath"),
        *(
            "snapshot",
            "trackedFileBackups",
            "trackingPath",
            "realParentDir",
            "/home/ana/app/f",
            'x"realParentDir',
            "a/b",
        ),
    ]
)
VALUES = st.recursive(
    PATHS | st.none() | st.integers() | st.sampled_from(['","cwd":"/home/ana/app"}', "\ud83d", "\u2028", "{["]),
    lambda inner: st.dictionaries(KEYS, inner, max_size=4) | st.lists(inner, max_size=2),
)
TYPES = st.sampled_from(["user", "assistant", "file-history-snapshot", "file-history-delta", "other"])


@st.composite
def records(draw):
    record = {"type": draw(TYPES)} | draw(st.dictionaries(KEYS, VALUES, max_size=5))
    separators = draw(st.sampled_from([(",", ":"), (",", ":"), (" , ", " : ")]))
    return json.dumps(record, separators=separators, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


@st.composite
def mangled(draw):
    data = draw(records())
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.integers(0, 3)) :]


def copied(data, old, new):
    copy = TranscriptRewrite(scan([data], old.folder).outline, Relocation(old, "id", new, "id"))
    return b"".join(copy([data[:50], data[50:]])), copy.outline_of_copy()


@pytest.mark.slow
@settings(max_examples=500)
@given(st.lists(records() | mangled() | st.binary(), max_size=5).map(b"".join), st.sampled_from([MAC, WINDOWS, SHARE]))
def test_any_bytes_keep_their_turns_and_all_but_their_bookkeeping(data, other):
    there, outline = copied(data, LINUX, other)
    back, _ = copied(there, other, LINUX)

    readers.transcript(data)
    masked = [[masked_hash(each) for each in version.split(b"\n")] for version in (data, there, back)]
    assert masked[0] == masked[1] == masked[2]
    assert outline.ids == scan([data], "").outline.ids
    again = scan([there], other.folder).outline
    assert (again.ids, again.ends, again.tail) == (outline.ids, outline.ends, outline.tail)


@pytest.mark.slow
@settings(max_examples=500)
@given(records(), st.sampled_from([MAC, WINDOWS, SHARE]))
def test_a_record_changes_as_a_plain_reading_of_the_rules_says_and_comes_back_the_same(data, other):
    relocation = Relocation(LINUX, "id", other, "id")
    there = relocation.line(data)
    assert json.loads(there) == by_the_rules(json.loads(data), relocation.path, "/" if other is MAC else "\\")
    assert Relocation(other, "id", LINUX, "id").line(there) == data


def by_the_rules(record, path, separator):
    def move(holder, key, change=path):
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            holder[key] = change(holder[key])

    def checkpoint(key):
        return path(key) if key.startswith("/") else key.replace("/", separator)

    def move_parents(value):
        move(value, "realParentDir")
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            move_parents(inner)

    move(record, "cwd")
    move(record, "relocatedCwd")
    move(record.get("worktreeSession"), "worktreePath")
    move(record.get("toolUseResult"), "persistedOutputPath")
    if record["type"].startswith("file-history-"):
        move(record, "trackingPath", checkpoint)
        move_parents(record)
        for holder in (record, record.get("snapshot")):
            if isinstance(holder, dict) and isinstance(backups := holder.get("trackedFileBackups"), dict):
                holder["trackedFileBackups"] = {checkpoint(key): value for key, value in backups.items()}
    return record


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("c:\\SRC\\app\\Lib", "/home/ana/app/Lib"),
        ("C:/src/app", "/home/ana/app"),
        ("C:\\src\\apple", "C:\\src\\apple"),
        ("C:\\Users\\Cy\\notes.md", "C:\\Users\\Cy\\notes.md"),
        ("C:\\Users\\Cy\\.claude\\projects\\c--src-app\\id\\x", "/home/ana/.claude/projects/-home-ana-app/id/x"),
    ],
)
def test_only_the_project_and_the_config_directory_are_mapped(old, new):
    assert Relocation(WINDOWS, "id", LINUX, "id").line(line(type="user", cwd=old)) == line(type="user", cwd=new)


def test_a_fork_changes_only_the_top_level_id():
    message = {"sessionId": "old", "cwd": "/home/ana/app"}
    forked = Relocation(LINUX, "old", LINUX, "new").line(line(sessionId="old", message=message))
    assert forked == line(sessionId="new", message=message)


_CWDS = st.sampled_from([LINUX.project, f"{LINUX.project}/sub", "/elsewhere", 7])
_INNER = st.fixed_dictionaries({}, optional={"a": st.just("{" * 600), "cwd": _CWDS, "z": st.just('"}' * 300)})
_MEMBERS = st.fixed_dictionaries(
    {},
    optional={
        "cwd": _CWDS,
        "message": _INNER,
        "toolUseResult": _INNER | st.just({"persistedOutputPath": f"{LINUX.config_dir}/out"}),
        "gitBranch": st.sampled_from(["main", "{", f',"cwd":"{LINUX.project}"']),
    },
).flatmap(lambda members: st.permutations(list(members.items())))


@given(st.lists(_MEMBERS, min_size=2, max_size=12))
def test_the_shortcut_for_valid_lines_gives_what_parsing_gives(records):
    lines = [line(parentUuid=None, **dict(members)) for members in records]
    quick, thorough = (Relocation(LINUX, "id", WINDOWS, "id") for _ in range(2))

    assert list(map(quick.valid_line, lines)) == list(map(thorough._relocate_any, lines))
