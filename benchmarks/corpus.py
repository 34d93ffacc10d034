"""Fills a home directory with made-up Claude Code sessions.

The same seed, Python and home give the same files, apart from their times: those count back from now, so that no
session is old enough to be cleaned up.
"""

import itertools
import os
import random
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from benchmarks.records import NOUNS, Conversation, Record, new_title, new_uuid, source_text

DAY = 86_400
SESSION_FOLDERS = ("projects", "file-history", "tasks")
# Of each kind of file: how many a session has on average, and their share of its bytes.
SUBAGENTS = (1.0, 0.15)
TOOL_RESULTS = (1.5, 0.05)
BACKUPS = (3.0, 0.06)
TASKS = (1.5, 0.0)


def generate(home: Path, sessions: int = 1_000, total_bytes: int = 10**9, projects: int = 30, seed: int = 0) -> None:
    """Write `sessions` sessions of log-normal size, about nine files each."""
    rng = random.Random(seed)
    folders = [home / "code" / f"{NOUNS[index % len(NOUNS)]}-{index}" for index in range(projects)]
    popularity = [1 / rank for rank in range(1, projects + 1)]
    weights = [rng.lognormvariate(0, 1.3) for _ in range(sessions)]
    bytes_per_weight = total_bytes / sum(weights)
    # Bigger sessions have more files, though not in proportion.
    mean_root = sum(weight**0.5 for weight in weights) / sessions

    chosen = rng.choices(folders, popularity, k=sessions)
    for project, weight in zip(chosen, weights, strict=True):
        started = time.time() - rng.uniform(1, 12) * DAY
        _write_session(rng, home, project, round(weight * bytes_per_weight), weight**0.5 / mean_root, started)
    for project in sorted(set(chosen)):
        notes = "".join(f"- {new_title(rng)}\n" for _ in range(20))
        _write(_project_folder(home, project) / "memory" / "MEMORY.md", [notes.encode()], time.time() - DAY)


def generate_huge_transcript(home: Path, size: int = 2 * 10**9, seed: int = 0) -> None:
    """Write one session that is a transcript of `size` bytes and nothing else."""
    _write_session(random.Random(seed), home, home / "code" / "huge", size, 0, time.time() - 7 * DAY)


def append_turn(transcript: Path) -> str:
    """Continue a generated session with a prompt and its answer. Returns the answer's uuid."""
    records = map(msgspec.json.decode, reversed(last_lines(transcript)))
    last = next(record for record in records if "uuid" in record)
    talk = Conversation(random.Random(last["uuid"]), last["sessionId"], last["cwd"], time.time())
    talk.leaf = last["uuid"]
    with transcript.open("ab") as file:
        file.writelines(_line(record) for record in (talk.prompt(), talk.answer(), talk.last_prompt()))
    return talk.leaf


def last_lines(transcript: Path) -> list[bytes]:
    """The whole lines in a transcript's last megabyte."""
    start = max(0, transcript.stat().st_size - 10**6)
    with transcript.open("rb") as file:
        file.seek(start)
        if start:
            file.readline()
        return file.readlines()


def transcripts(home: Path) -> list[Path]:
    return sorted(home.glob(".claude/projects/*/*.jsonl"))


def count_files(home: Path) -> int:
    return sum(len(files) for folder in SESSION_FOLDERS for _, _, files in os.walk(home / ".claude" / folder))


def _write_session(rng: random.Random, home: Path, project: Path, size: int, busyness: float, started: float) -> None:
    project.mkdir(parents=True, exist_ok=True)
    session_id = new_uuid(rng)
    config, folder = home / ".claude", _project_folder(home, project)

    def sizes(kind: tuple[float, float]) -> list[int]:
        mean_count, share = kind
        weights = [rng.lognormvariate(0, 0.8) for _ in range(int(mean_count * busyness + rng.random()))]
        return [round(size * share * weight / sum(weights)) for weight in weights]

    written = 0
    saved_outputs, backups = [], []
    for length in sizes(TOOL_RESULTS):
        saved_outputs.append(folder / session_id / "tool-results" / f"{rng.randbytes(5).hex()}.txt")
        written += _write(saved_outputs[-1], [source_text(rng, length).encode()], started)
    for length in sizes(BACKUPS):
        backups.append(config / "file-history" / session_id / f"{rng.randbytes(8).hex()}@v1")
        written += _write(backups[-1], [source_text(rng, length).encode()], started)
    for number, _ in enumerate(sizes(TASKS), 1):
        task = {"id": str(number), "subject": new_title(rng), "status": "completed", "blocks": [], "blockedBy": []}
        written += _write(config / "tasks" / session_id / f"{number}.json", [_line(task)], started)
    for length in sizes(SUBAGENTS):
        agent = Conversation(rng, session_id, str(project), started, agent_id=f"a{rng.randbytes(8).hex()}")
        path = folder / session_id / "subagents" / f"agent-{agent.agent_id}.jsonl"
        written += _write(path, _transcript_lines(agent, length), started)
        about = {"agentType": "general-purpose", "description": new_title(rng)}
        written += _write(path.with_suffix(".meta.json"), [_line(about)], started)

    talk = Conversation(rng, session_id, str(project), started)
    transcript = folder / f"{session_id}.jsonl"
    _write(transcript, _transcript_lines(talk, size - written, saved_outputs, backups), started)
    os.utime(transcript, (talk.clock, talk.clock))


def _transcript_lines(
    talk: Conversation, size: int, saved_outputs: Sequence[Path] = (), backups: Sequence[Path] = ()
) -> Iterator[bytes]:
    """Whole exchanges, until they add up to about `size` bytes."""
    unmentioned = list(saved_outputs)
    is_main = talk.agent_id is None

    def exchange(number: int) -> Iterator[Record]:
        yield talk.prompt()
        if is_main:
            yield talk.snapshot(list(backups[: number + 1]))
        yield talk.attachment()
        for _ in range(talk.rng.randint(1, 24)):
            if size <= 0:
                break
            yield from talk.tool_call(unmentioned.pop() if unmentioned else None)
        yield talk.answer()
        if is_main and number == 0:
            yield talk.title()
        if is_main:
            yield talk.last_prompt()

    for number in itertools.count():
        for record in exchange(number):
            line = _line(record)
            size -= len(line)
            yield line
        if size <= 0:
            return


def _project_folder(home: Path, project: Path) -> Path:
    return home / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project))


def _line(record: Record) -> bytes:
    return msgspec.json.encode(record) + b"\n"


def _write(path: Path, pieces: Iterable[bytes], mtime: float) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(pieces)
        size = file.tell()
    os.utime(path, (mtime, mtime))
    return size
