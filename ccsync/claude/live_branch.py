"""Finds the lines of a transcript that make up the conversation which the client would resume.

A transcript is a tree: /rewind and an edited prompt leave the old way in the file.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import UNSET

from ccsync.claude.messages import Line, Part, parts_of


class LiveBranch(NamedTuple):
    """The lines to show, by number, and how many prompts are on other branches."""

    numbers: set[int]
    hidden_prompts: int


class _Node(NamedTuple):
    number: int
    parent: str | None
    previous: str | None  # in the file
    reply_id: str  # the same for all the records of one reply of the model
    calls: tuple[str, ...]
    results: tuple[str, ...]
    is_prompt: bool


def live_branch(lines: Iterable[tuple[int, Line]]) -> LiveBranch:
    """Takes each line with its number. The branch goes on above a compaction, where the model has only the summary."""
    nodes: dict[str, _Node] = {}
    last, mark, is_mark_final = None, "", False
    queued: dict[int, str | None] = {}  # the prompts that are only in the queue, each with the record before it
    for number, line in lines:
        if line.type == "last-prompt" and line.leafUuid:
            mark, is_mark_final = str(line.leafUuid), bool(line.explicit)
        elif line.is_absorbed_prompt:
            queued[number] = last
        elif isinstance(line.uuid, str) and line.uuid and not line.isSidechain:
            nodes[line.uuid] = _node(number, line, last)
            last, is_mark_final = line.uuid, False
    chain = list(_ancestry(nodes, last))
    if mark in nodes and (is_mark_final or mark not in chain):
        chain = list(_ancestry(nodes, mark))
    live = _with_parallel_calls(nodes, set(chain))
    hidden_prompts = sum(node.is_prompt for uuid, node in nodes.items() if uuid not in live)
    numbers = {nodes[uuid].number for uuid in live} | {number for number, after in queued.items() if after in live}
    return LiveBranch(numbers, hidden_prompts)


def _node(number: int, line: Line, previous: str | None) -> _Node:
    parent = line.parentUuid
    if line.subtype == "compact_boundary":
        parent = line.logicalParentUuid or previous
    elif parent is UNSET:
        parent = previous
    parts = parts_of(line)
    return _Node(
        number,
        None if parent is None else str(parent),
        previous,
        str(line.of_message("id") or ""),
        tuple(part.call_id for part in parts if part.role == "tool" and part.call_id),
        tuple(part.call_id for part in parts if _is_result(part)),
        any(part.role == "user" for part in parts) and not any(map(_is_result, parts)),
    )


def _is_result(part: Part) -> bool:
    return part.role != "tool" and bool(part.call_id)


def _ancestry(nodes: dict[str, _Node], uuid: str | None) -> Iterator[str]:
    """Yields a record and those above it. Where a parent is missing, the client takes the record before."""
    seen = set()
    while uuid is not None and uuid not in seen:
        seen.add(uuid)
        yield uuid
        node = nodes[uuid]
        uuid = node.parent if node.parent is None or node.parent in nodes else node.previous


def _with_parallel_calls(nodes: dict[str, _Node], chain: set[str]) -> set[str]:
    """Adds the tool calls of one reply that ran side by side. The chain goes through only one of their results."""
    replies = {nodes[uuid].reply_id for uuid in chain} - {""}
    live = chain | {uuid for uuid, node in nodes.items() if node.reply_id in replies}
    calls = {call for uuid in live for call in nodes[uuid].calls}
    return live | {uuid for uuid, node in nodes.items() if calls.intersection(node.results)}
