"""Tries from inside the service what it will need. Started at login, it may lack rights that a terminal has."""

import contextlib
import os

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.system import find_program
from ccsync.model.text import with_hint
from ccsync.profile import Profile
from ccsync.service.service import Service


def what_is_out_of_reach(service: Service) -> list[str]:
    errors: list[Exception] = []
    try:
        with contextlib.closing(service.connection()) as connection:
            connection.use(lambda remote: remote.stamps())
    except (CcsyncError, OSError) as error:
        errors.append(error)
    with Endpoints(Profile(service.folder.claude_dir)) as endpoints:
        if endpoints.find(service.installed.remote or None).settings.code:
            if not find_program("git"):
                errors.append(CcsyncError("git is not on the PATH, so no code can travel", "Install it."))
            here = endpoints.here.scan(transcripts_only=True)
            places = {place for _, place in here.locations()}
            for checkout in sorted({each.checkout for each in places - here.exclusions.among(places) if each.project}):
                try:
                    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                        os.listdir(checkout)
                except OSError as error:
                    errors.append(error)
    return [with_hint(cause.message, cause.hint) for cause in map(to_user_error, errors)]
