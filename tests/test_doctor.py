"""Each finding of `doctor`, and that its command mends it."""

import shlex
import shutil

import pytest

from tests.rigs.needs import posix_only
from tests.rigs.sessions import write


@pytest.fixture
def session(laptop):
    found = laptop.session("begin")
    laptop.claude.chmod(0o700)
    return found


def findings(computer):
    done = computer.ccsync("doctor", "--json", code=None)
    assert done.code == bool(done.json["findings"])
    return {each["check"]: each["fix"] for each in done.json["findings"]}


def mend(computer, check):
    (name, fix), *others = findings(computer).items()
    assert (name, others) == (check, [])
    computer.ccsync(*shlex.split(fix.replace("\\", "/").replace("NEW_PATH", "."))[1:])
    assert findings(computer) == {}


def test_a_healthy_machine_names_its_directory(laptop, session):
    said = laptop.ccsync("doctor").out
    assert str(laptop.claude) in said and "No problems" in said


def test_a_session_in_the_wrong_folder(laptop, session):
    session.path.parent.rename(laptop.claude / "projects/-wrong")
    mend(laptop, "wrong-folder")
    assert session.path.exists()


def test_a_session_in_two_folders(laptop, session):
    write(laptop.claude / "projects/-other" / session.path.name, session.data + session.record("user", "only here"))
    mend(laptop, "two-copies")
    assert laptop.find(session.id).prompts == ["begin", "only here"]


def test_a_project_that_is_gone(laptop, session):
    laptop.project("renamed")
    shutil.rmtree(session.project)
    mend(laptop, "project-gone")


def test_a_session_that_cleanup_will_take(laptop, session):
    laptop.session("old", age_days=17)
    found = findings(laptop)
    assert found.keys() == {"backup", "expiring"}
    laptop.ccsync(*shlex.split(found["expiring"])[1:])
    assert findings(laptop) == {}


def test_files_that_others_can_read(laptop, session):
    posix_only()
    for path in [laptop.claude, *laptop.claude.rglob("*")]:
        path.chmod(0o755)
    assert findings(laptop) == {"readable": f"chmod -R go-rwx {laptop.claude}"}


def test_a_remote_that_cannot_be_reached(laptop, session, folder_store):
    shutil.rmtree(folder_store)
    assert findings(laptop) == {"remote": f"Check that the disk with {folder_store} is attached."}
