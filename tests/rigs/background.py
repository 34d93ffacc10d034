"""The service's pushes, made one at a time in the test's own process."""

import contextlib
import os

from ccsync.debug_log import background_log, logging_to
from ccsync.profile import Profile
from ccsync.service.connection import Connection
from ccsync.service.credentials import Credentials
from ccsync.service.notices import Notices
from ccsync.service.pusher import Pusher
from ccsync.service.service import Service
from tests.rigs.computer import environment


@contextlib.contextmanager
def pusher_of(computer, remote):
    os.makedirs(computer.service_folder.path, exist_ok=True)
    with (
        environment(computer.env),
        contextlib.closing(Connection(str(computer.claude), remote, Credentials([]))) as connection,
    ):
        profile = Profile()
        notices = Notices(computer.service_folder, profile.state)
        with background_log(profile.state), logging_to(notices):
            yield Pusher(profile, connection, notices)


def push_in_background(computer, remote, *sessions):
    """Pushes what waits and these sessions, as after a turn. Returns what the user is shown afterwards."""
    with pusher_of(computer, remote) as pusher:
        for session in sessions:
            pusher.note_turn(session.id)
            pusher.add([session.id])
        pusher.step()
    return computer.service_folder.take_notices()


def start_in_background(computer, remote):
    """Makes all the pushes of a service that has just started."""
    with pusher_of(computer, remote) as pusher:
        while pusher.step():
            pass
    return computer.service_folder.take_notices()


@contextlib.contextmanager
def worker_of(computer):
    """The worker of an installed service, with no thread. It gives a function that lets it do all that is due."""

    def work():
        with environment(computer.env), contextlib.chdir(computer.home):
            service._read_settings()
            for _ in range(100):
                if not service._step():
                    return computer.service_folder.take_notices()
        raise AssertionError("the worker does not come to rest")

    with environment(computer.env):
        service = Service(computer.service_folder, computer.service_folder.installed(), Profile())
    with contextlib.closing(service._transfers):
        yield work
