"""A lazy listing finds of a session all that a whole one does."""

import os
import shutil

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.machine.inventory import MachineInventory
from ccsync.profile import Profile
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write


def spread_over_two_projects(laptop, session, other):
    write(other.path.parent / session.id / "tool-results/elsewhere.txt", "output")


def with_a_second_copy(laptop, session, other):
    shutil.copy(session.path, other.path.parent)


def with_a_conflict_copy(laptop, session, other):
    copy = shutil.copy(session.path, session.path.with_name(f"{session.id} (conflicted copy).jsonl"))
    with open(copy, "ab") as file:
        file.write(session.record("user", "only there"))


def without_its_transcript(laptop, session, other):
    session.path.unlink()


def with_linked_checkpoints(laptop, session, other):
    posix_only()
    folder = laptop.claude / "file-history" / session.id
    folder.symlink_to(folder.rename(laptop.home / "checkpoints"))


def with_a_link_that_leads_nowhere(laptop, session, other):
    posix_only()
    shutil.rmtree(laptop.claude / "tasks" / session.id)
    (laptop.claude / "tasks" / session.id).symlink_to("nowhere")


@pytest.mark.parametrize(
    "arrange",
    [
        spread_over_two_projects,
        with_a_second_copy,
        with_a_conflict_copy,
        without_its_transcript,
        with_linked_checkpoints,
        with_a_link_that_leads_nowhere,
    ],
)
def test_a_session(arrange, laptop):
    session = laptop.session("begin").with_sidecars()
    other = laptop.session("begin", project=laptop.project("code/other")).with_sidecars()
    arrange(laptop, session, other)
    os.environ.update(laptop.env)

    def found(care):
        with Endpoints(Profile()) as endpoints:
            inventory = MachineInventory(endpoints.here.machine(), care=care)
            copies = inventory.sessions({session.id})
            return copies, inventory.conflict_copies(copies), inventory.problems, inventory.notes

    assert found("quick") == found("usual")
    assert len(found("quick")[0][0].files) >= 4
