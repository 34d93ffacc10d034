"""What the commands of the API share."""

import contextlib
import logging
import os
from collections.abc import Iterator

from msgspec.structs import replace

from ccsync.arguments import StrPath
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import to_user_error
from ccsync.model.request import Scope, UserInterface
from ccsync.model.results import Note, Result
from ccsync.profile import Profile

log = logging.getLogger(__name__)


@contextlib.contextmanager
def running(claude_dir: StrPath | None, ui: UserInterface | None) -> Iterator[Endpoints]:
    """Gives the endpoints, and lets only ccsync's own errors out of its block."""
    try:
        with Endpoints(Profile(claude_dir), ui) as endpoints:
            yield endpoints
    except BrokenPipeError:  # of the caller's own output
        raise
    except OSError as error:
        raise to_user_error(error) from error


def as_text(remote: StrPath | None) -> str | None:
    """A path object is always a folder or a file, never a host."""
    if remote is None or isinstance(remote, str):
        return remote
    return os.path.abspath(os.path.expanduser(remote))


def unless_empty(profile: Profile, result: Result, scope: Scope, *other_ways: str, source: str = "") -> Result:
    """Raises if the current project has nothing. If every project was asked for, a note says that there is nothing."""
    if result.items:
        return result
    looked_in = source or str(profile.claude_dir)
    if not (scope.everything or scope.since):
        from ccsync.transfer.select import nothing_in_project

        raise nothing_in_project(scope, looked_in, *other_ways, notes=result.notes)
    if not source and not profile.claude_dir.exists():  # cron must not take this for a backup
        log.warning("%s does not exist, so nothing was sent", looked_in)
    which = ""
    if scope.since:
        which = " that recent"
    elif scope.exclude:
        which = " outside the config's `exclude`"
    return replace(result, notes=[Note(f"No sessions{which} were found in {looked_in}."), *result.notes])
