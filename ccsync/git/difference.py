"""How a checkout differs from the one that a session last ran in."""

import re
from typing import NamedTuple

from ccsync.git.repository import Repository
from ccsync.model.items import GitState


class Difference(NamedTuple):
    text: str
    mend: tuple[str, ...] = ()  # git's arguments


def differences(repository: Repository, then: GitState, machine: str) -> list[Difference]:
    """`then` is the state that the session left on `machine`."""
    now = repository.state()
    if now is None or not re.fullmatch(r"[0-9a-f]*", then.commit) or then.branch.startswith("-"):
        return []
    found = []
    short = then.commit[:10]
    if then.branch and now.branch != then.branch:
        known = repository.commit_of(f"refs/heads/{then.branch}") or repository.commit_of(f"origin/{then.branch}")
        mend = ("switch", then.branch) if known else ("switch", "-c", then.branch)
        found.append(Difference(f"it is on {now.branch or 'no branch'}, and the session was on {then.branch}", mend))
    if then.commit and now.commit != then.commit:
        if not repository.commit_of(then.commit):
            found.append(Difference(f"it lacks commit {short}, which {machine} may not have pushed", ("pull",)))
        elif repository.contains(then.commit, now.commit):
            found.append(Difference(f"it is behind commit {short}", ("merge", "--ff-only", short)))
        elif repository.contains(now.commit, then.commit):
            found.append(Difference(f"it has moved on from commit {short}", ("log", "--oneline", f"{short}..")))
        elif not found:
            found.append(Difference(f"it has diverged from commit {short}", ("merge", short)))
    if then.dirty:
        found.append(Difference(f"{machine} had uncommitted changes, which travel only with --code"))
    elif now.dirty:
        found.append(Difference("it has uncommitted changes that the session has not seen", ("status",)))
    return found
