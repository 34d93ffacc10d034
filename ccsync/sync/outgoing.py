"""A transfer whose destination keeps what it is given as it is: a store, or a bundle file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ccsync.bundle.bundle_file import write_bundle
from ccsync.errors import ITEM_ERRORS
from ccsync.machine.machine import Machine
from ccsync.model.compare import Relation
from ccsync.model.endpoint import Problem
from ccsync.model.heads import adds_to, by_id, descent_test, forgotten_test, relation_to_stored, unknown_documents
from ccsync.model.items import AnyItem, Code, FileSet, Session, Topic
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.store.store import Store
from ccsync.sync.code import left_behind_notes
from ccsync.sync.documents import shared_memory_notes
from ccsync.sync.request import Request
from ccsync.sync.results import Note, Outcome, Result, count_text, failure_outcome, of_problems, outcome
from ccsync.sync.secrets import refuse_secrets
from ccsync.sync.selection import problems_about, project_filter, select

_EMBEDS = Note("A transcript embeds your global CLAUDE.md and the project's memory, and whatever a tool printed.")


def to_store(machine: Machine, store: Store, request: Request, *, scan_first: bool) -> Result:
    sessions = select(machine, request.scope)
    extras = _extras(machine, request, sessions, request.topics)
    store.adopt_stopped_push(dry_run=request.dry_run)
    outcomes, news = plan_push(sessions, store.sessions(), store.catalog.facts.forgotten, bool(request.scope.names))
    new_extras = [item for item in extras if adds_to(item, store.items())]
    outcomes += [outcome(item, "unchanged") for item in extras if item not in new_extras]
    items: list[AnyItem] = [*_prepared(machine, news, outcomes), *new_extras]
    if scan_first and not request.allow_secrets:
        refuse_secrets(machine, items, request.progress, "Use an encrypted store (the default; for `pack`, --encrypt)")
    lifted = []
    if request.dry_run:
        outcomes += [outcome(item, "stored", size=_new_bytes(item, store.items())) for item in items]
    else:
        results = store.add(machine, items, request.progress)
        for item, size in zip(items, results, strict=True):
            outcomes.append(
                failure_outcome(item, size) if isinstance(size, Exception) else outcome(item, "stored", size=size)
            )
        machine.remember(extras)
        if marked := _marked_heads(store, sessions):
            store.lift_marks(marked, request.progress)
            count = count_text(len(by_id(marked)), "session")
            lifted.append(Note(f"`store prune` had marked {count} for deletion. That is lifted."))
    notes = lifted + left_behind_notes([item for item in new_extras if isinstance(item, Code)])
    memories = [item.place for item in new_extras if isinstance(item, FileSet) and item.topic == "memory"]
    notes += shared_memory_notes(machine, memories)
    problems = problems_about(request.scope, sessions, machine.problems)
    problems += [problem for problem in store.problems if not problem.id]
    if store.key_loss:
        problems.append(Problem("", store.key_loss))
    outcomes += of_problems(problems)
    return Result(machine.label, store.label, request.dry_run, outcomes, notes)


def _marked_heads(store: Store, sessions: Sequence[Session]) -> list[Session]:
    """Returns the heads that hold these sessions, under their ids or as forks, and that `prune` has marked."""
    condemned = store.catalog.facts.condemned
    marked = [head for head in store.sessions() if head.version in condemned]
    if not marked:
        return []
    ids, heads = {session.id for session in sessions}, by_id(store.sessions())
    unmarked = by_id(head for head in store.sessions() if head.id in ids or head.version not in condemned)
    # A session that only a marked fork holds: it lost its id in the store, and this machine has not pulled since.
    forked = [s for s in sessions if relation_to_stored(s, heads) and not relation_to_stored(s, unmarked)]
    tests = [descent_test(session.id, session.outline) for session in forked]
    return [head for head in marked if head.id in ids or any(descends(head) for descends in tests)]


def plan_push(
    sessions: Sequence[Session], heads: Sequence[Session], forgotten: dict[str, bytes], named: bool
) -> tuple[list[Outcome], list[Session]]:
    """The sessions that have something that no head has, and the outcomes of the others."""
    dest, outcomes, news = by_id(heads), [], []
    is_forgotten = forgotten_test({} if named else forgotten)
    for session in sessions:
        if is_forgotten(session):
            outcomes.append(
                outcome(session, "left-out", reason="the store forgot it", hint="Name it to push it anyway.")
            )
        elif relation := relation_to_stored(session, dest):
            outcomes.append(outcome(session, "ahead" if relation is Relation.FEWER_TURNS else "unchanged"))
        else:
            dest.setdefault(session.id, []).append(session)
            news.append(session)
    return outcomes, news


def to_bundle(machine: Machine, path: Path, request: Request, passphrase: str, recipients: Sequence[Any]) -> Result:
    sessions, outcomes = select(machine, request.scope), list[Outcome]()
    if not request.setup:  # a bundle is for handing to others
        sessions = [
            replace(s, files={name: file for name, file in s.files.items() if name != HISTORY}) for s in sessions
        ]
    extras = _extras(machine, request, sessions, request.topics if request.setup else [])
    items: list[AnyItem] = [*_prepared(machine, sessions, outcomes), *extras]
    if items and not (passphrase or recipients or request.allow_secrets):
        refuse_secrets(machine, items, request.progress, "Add --encrypt")
    if items and not request.dry_run:
        write_bundle(path, machine, items, passphrase, recipients, request.progress)
        machine.remember(extras)
    outcomes += [outcome(item, "packed", size=item.size) for item in items]
    outcomes += of_problems(problems_about(request.scope, sessions, machine.problems))
    notes = left_behind_notes([item for item in extras if isinstance(item, Code)]) + [_EMBEDS] * bool(items)
    return Result(machine.label, str(path), request.dry_run, outcomes, notes)


def _extras(machine: Machine, request: Request, sessions: list[Session], topics: list[Topic]) -> list[FileSet | Code]:
    wanted = project_filter(request.scope, sessions, lambda place: place.within(request.scope.here.main))
    code = machine.code([session.place for session in sessions], expected=request.code) if request.with_code else []
    return [*machine.documents(topics, wanted), *code]


def _prepared(machine: Machine, sessions: list[Session], outcomes: list[Outcome]) -> list[Session]:
    """With all that a manifest tells of them. One that can no longer be read is added to `outcomes`."""
    prepared = []
    for session, git in zip(sessions, machine.git_states(sessions), strict=True):
        try:
            prepared.append(replace(machine.with_hashes(session), git=git))
        except ITEM_ERRORS as error:
            outcomes.append(failure_outcome(session, error))
    return prepared


def _new_bytes(item: AnyItem, heads: Sequence[AnyItem]) -> int:
    """An estimate, before compression."""
    rivals = [head for head in heads if head.id == item.id]
    if TRANSCRIPT in item.files or isinstance(item, Code):
        return max(item.size - max((head.size for head in rivals if isinstance(head, Session)), default=0), 0)
    return sum(item.files[name].size for name in unknown_documents(item, rivals))
