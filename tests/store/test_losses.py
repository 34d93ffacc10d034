"""A push of everything finds the bundles that have gone, and sends again what this machine has."""

import pytest

from tests.rigs.stores import DAMAGE, added_by


@pytest.fixture
def chain(laptop, desktop, folder_store):
    """A session, and the bundle of each of its three turns."""
    session, bundles = laptop.session(), []
    desktop.project()
    for prompt in ("one", "two", "three"):
        session.say(prompt)
        bundles += added_by(lambda: laptop.ccsync("push", "shelf"), folder_store)
    return session, bundles


@pytest.mark.parametrize("how", ["deleted", "cut short"])
@pytest.mark.parametrize("link", range(3))
def test_an_unchanged_session_is_sent_again_once(link, how, laptop, desktop, chain):
    session, bundles = chain
    DAMAGE[how](bundles[link])
    assert not laptop.ccsync("status", "shelf", "--json").json["backup"]["is_complete"]

    assert laptop.actions("push", "shelf", "--all") == {session.id: "stored"}

    assert laptop.actions("push", "shelf", "--all") == {session.id: "unchanged"}
    desktop.ccsync("store", "verify", "shelf", "--read-data")
    desktop.ccsync("pull", "shelf")
    assert desktop.find(session.id).prompts == ["one", "two", "three"]


def test_what_nobody_has_is_named_and_the_last_whole_version_is_pulled(laptop, desktop, chain, days_pass):
    session, bundles = chain
    session.path.unlink()
    kept = bundles[2].read_bytes()
    bundles[2].unlink()

    for _ in range(2):
        assert f'{session.id[:8]} "one" cannot be restored' in laptop.ccsync("push", "shelf", "--all", code=3).err
    for _ in range(2):
        laptop.ccsync("store", "prune", "shelf", code=3)
        days_pass(15)
    desktop.ccsync("pull", "shelf", session.id, code=3)
    assert desktop.find(session.id).prompts == ["one", "two"]
    desktop.ccsync("push", "shelf", "--all", code=3)

    bundles[2].write_bytes(kept)
    laptop.ccsync("push", "shelf", "--all")
    desktop.ccsync("pull", "shelf")
    assert desktop.find(session.id).prompts == ["one", "two", "three"]


def test_a_machine_that_has_less_saves_that(laptop, desktop, third, folder_store):
    session = laptop.session("one")
    (first,) = added_by(lambda: laptop.ccsync("push", "shelf"), folder_store)
    desktop.project()
    desktop.ccsync("pull", "shelf")
    session.say("two")
    laptop.ccsync("push", "shelf")
    first.unlink()
    session.path.unlink()
    laptop.ccsync("push", "shelf", "--all", code=3)

    desktop.ccsync("push", "shelf")

    third.ccsync("pull", "shelf", session.id, "--to", third.cwd, code=3)
    assert third.find(session.id).prompts == ["one"]
    third.ccsync("store", "verify", "shelf", "--rebuild", code=3)
    laptop.ccsync("push", "shelf", "--all")


def test_a_bundle_that_a_sync_tool_may_still_bring_is_given_an_hour(desktop, chain, days_pass):
    chain[1][2].unlink()
    desktop.ccsync("push", "shelf", "--all")
    days_pass(0.05)
    desktop.ccsync("push", "shelf", "--all", code=3)


def test_a_lifecycle_rule_in_a_bucket(laptop, desktop, bucket):
    session = laptop.session("one")
    for each in (laptop, desktop):
        bucket.add_to(each)
    laptop.ccsync("push", "s3")
    for name in (name for name in bucket.objects() if name.startswith("bundles/")):
        bucket.delete(name)
    laptop.ccsync("push", "s3", "--all")
    assert desktop.actions("pull", "s3", "--all") == {session.id: "created"}


def test_an_entry_of_the_log_that_is_cut_short(laptop, desktop, chain, folder_store):
    for path in folder_store.glob("log/*"):
        DAMAGE["cut short"](path)
    laptop.ccsync("push", "shelf", "--all")
    desktop.ccsync("pull", "shelf")
    assert desktop.find(chain[0].id).prompts == ["one", "two", "three"]
