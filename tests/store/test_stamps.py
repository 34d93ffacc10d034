"""The service follows a store from one look to the next, and sees what a fresh look would."""

import contextlib
from unittest import mock

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile
from ccsync.service import puller
from ccsync.service.notices import Notices
from ccsync.service.outbox import Outbox
from ccsync.store.catalog import Catalog
from tests.rigs.background import pusher_of
from tests.rigs.computer import environment
from tests.rigs.sessions import memory, write
from tests.rigs.stores import added_by


@pytest.fixture
def look(laptop, vault):
    def look(endpoint):
        with environment(laptop.env):
            stamps = endpoint.stamps()
            endpoint.release()
            return stamps

    with contextlib.ExitStack() as stack:

        def opened():
            with environment(laptop.env):
                return stack.enter_context(Endpoints(Profile())).find("vault")

        watching = opened()
        yield lambda afresh=False: look(opened() if afresh else watching)


def test_each_sort_of_change_shows(laptop, desktop, vault, look):
    first, second, third, fourth = (laptop.session("begin") for _ in range(4))
    desktop.project()

    def push(computer=laptop):
        return computer.ccsync("push", "vault", "--all", code=None)

    def lose_a_turn():
        (bundle,) = added_by(lambda: (desktop.find(fourth.id).say("lost"), push(desktop)), vault)
        look()
        bundle.unlink()
        laptop.ccsync("store", "verify", "vault", code=None)

    changes = [
        push,
        lambda: (desktop.ccsync("pull", "vault", "--all"), first.say("more"), push()),
        lambda: (desktop.find(first.id).say("otherwise"), push(desktop)),
        lambda: (laptop.ccsync("pull", "vault", "--all"), push()),
        lambda: (write(memory(laptop), "a note\n"), push()),
        lambda: (laptop.ccsync("rm", second.id, "--yes"), push()),
        lambda: laptop.ccsync("store", "forget", "vault", third.id, "--yes"),
        lambda: laptop.ccsync("push", "vault", third.id),
        lose_a_turn,
        lambda: push(desktop),
    ]
    last = look()
    for change in changes:
        change()
        assert look() == look(afresh=True) != last
        last = look()


def test_only_what_has_changed_is_decoded(laptop, look):
    session, *_ = (laptop.session("begin") for _ in range(20))
    laptop.ccsync("push", "vault", "--all")
    before = look()
    session.say("more")
    laptop.ccsync("push", "vault", "--all")

    with mock.patch.object(Catalog, "_built", autospec=True, side_effect=Catalog._built) as built:
        after = look()

    assert {call.args[1][0].item_id for call in built.call_args_list} == {session.id}
    assert after.changed_since(before.sessions) == {session.id} and len(after.sessions) == 20


def test_the_service_pulls_what_others_have_pushed_and_not_its_own(laptop, desktop, look):
    session = laptop.session("begin")
    desktop.project()
    with (
        pusher_of(laptop, "vault") as pusher,
        mock.patch.object(puller, "pull_for_projects_here", side_effect=puller.pull_for_projects_here) as pulled,
    ):
        folder, state = laptop.service_folder, Profile().state
        pulling = puller.Puller(folder, pusher._connection, Notices(folder, state), Outbox(state), lambda steps: None)

        def push_and_pull():
            pusher.add([session.id])
            pusher.step()
            pulled.reset_mock()
            pulling.step(look(), look(), ())
            return [each for call in pulled.call_args_list for each in call.args[2].scope.ids]

        assert push_and_pull() == []
        session.say("more")
        assert push_and_pull() == []
        desktop.ccsync("pull", "vault", "--all")
        desktop.find(session.id).say("on the desktop")
        desktop.ccsync("push", "vault", "--all")
        assert push_and_pull() == [session.id]

    assert session.prompts[-1] == "on the desktop"
