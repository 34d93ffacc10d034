"""The conformance suite: what a store asks of every kind of storage."""

import os
import shutil
import time

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile
from ccsync.store.backend import new_name


@pytest.fixture(params=["file", "sftp", "s3", "rclone", "memory"])
def url(request, tmp_path, laptop, desktop):
    if request.param == "s3":
        bucket = request.getfixturevalue("bucket")
        laptop.env |= bucket.env
        return bucket.url
    if request.param == "rclone":
        laptop.use_rclone(disk={"type": "local"})
        return f"rclone:disk:{tmp_path / 'a store [1]'}"
    if request.param == "sftp":
        request.getfixturevalue("connect_with")(laptop, desktop, sftp_only=True)
        return "sftp://desktop/~/a store [1]"
    return (tmp_path / "a store [1]").as_uri() if request.param == "file" else f"memory://{new_name()}"


@pytest.fixture
def opened(url, laptop, tmp_path):
    os.environ.update(laptop.env)
    with Endpoints(Profile()) as endpoints:
        yield lambda: endpoints.at(url).backend()


def test_put_get_list_and_delete(opened):
    objects, empty, large = opened(), new_name(), new_name()
    data = os.urandom(3_000_000)
    assert objects.sizes("log") == {} and objects.get([f"log/{empty}"]) == [None]

    objects.put([(f"log/{empty}", b""), (f"log/{large}", data), ("log/desktop.ini", b"x"), (f"keys/{empty}", b"k")])

    assert objects.sizes("log") == {empty: 0, large: len(data)}
    assert objects.get([f"log/{large}", f"log/{new_name()}", f"log/{empty}"]) == [data, None, b""]
    objects.delete([f"log/{large}", f"log/{new_name()}"])
    assert objects.sizes("log") == {empty: 0}


def test_it_tells_which_objects_are_missing_or_cut_short(opened):
    backend, (whole, short, missing) = opened(), (f"bundles/{new_name()}" for _ in range(3))
    backend.put([(whole, b"xy"), (short, b"x")])
    assert backend.unusable(dict.fromkeys([whole, short, missing], 2)) == {short, missing}


def test_another_clients_writes_are_seen_at_once(opened):
    ours, theirs, name = opened(), opened(), new_name()
    ours.put([(f"log/{new_name()}", b"")])
    assert name not in ours.sizes("log")
    theirs.put([(f"log/{name}", b"new")])
    time.sleep(0.1)  # for which rclone keeps a listing
    assert name in ours.sizes("log") and ours.get([f"log/{name}"]) == [b"new"]


@pytest.mark.slow
def test_more_objects_than_one_page_lists(opened):
    objects, names = opened(), [new_name() for _ in range(1005)]
    objects.put([(f"bundles/{name}", b"x") for name in names])
    assert objects.sizes("bundles").keys() == set(names)


def test_sessions_come_back_byte_for_byte_with_nothing_left_here(url, laptop):
    laptop.session("one").with_sidecars().typed("two")
    laptop.ccsync("remote", "add", "far", url)
    laptop.ccsync("push", "far")
    laptop.sessions().popitem()[1].typed("three")
    laptop.ccsync("push", "far")
    pushed = laptop.files()
    shutil.rmtree(laptop.claude)
    laptop.lose_ccsync_state()

    laptop.ccsync("pull", "far", "--all")

    assert laptop.files() == pushed
    assert set(laptop.actions("push", "far").values()) == {"unchanged"}
