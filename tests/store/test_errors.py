"""Each way in which a store cannot be used has its own line."""

import shutil

import pytest

from ccsync.store.folder_backend import FolderBackend
from tests.rigs.ports import LOOPBACK, free_port
from tests.rigs.sessions import write


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no AWS credentials"),
        ({"AWS_PROFILE": "nowhere"}, "no usable AWS credentials"),
        ({"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{free_port()}"}, "cannot reach the endpoint"),
    ],
)
def test_a_fault_in_the_environment(changes, words, laptop, bucket):
    assert words in laptop.refused("remote", "add", "s3", bucket.url, env=bucket.env | changes)
    assert "s3" not in laptop.config.read_text()


@pytest.mark.parametrize(("code", "words"), [("AccessDenied", "was denied"), ("InvalidAccessKeyId", "were rejected")])
def test_a_refusal(code, words, laptop, bucket):
    laptop.session("hello")
    bucket.add_to(laptop, "--no-encrypt")
    bucket.refuse = lambda request: code
    assert words in laptop.refused("push", "s3")


def test_a_missing_bucket(laptop, bucket):
    assert "bucket no-such does not exist" in laptop.refused("remote", "add", "s3", "s3://no-such/x", env=bucket.env)


def test_a_profile_and_an_endpoint_are_kept_with_the_remote(laptop, bucket):
    keys = "".join(f"{name.lower()} = {bucket.env[name]}\n" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    write(laptop.home / ".aws/credentials", f"[backup]\n{keys}")
    del laptop.env["AWS_ACCESS_KEY_ID"], laptop.env["AWS_SECRET_ACCESS_KEY"]
    options = ["--profile", "backup", "--endpoint", bucket.env["AWS_ENDPOINT_URL"]]
    laptop.ccsync("remote", "add", "s3", bucket.url, *options)
    session = laptop.session("hello")
    assert laptop.actions("push", "s3") == {session.id: "stored"}


def test_a_newer_format(laptop, folder_store):
    (folder_store / "store.json").write_text('{"format": 5, "more": true}')
    assert "has format 5" in laptop.refused("push", "shelf", "--all")


def test_a_disk_that_is_not_attached_gets_no_new_store(laptop, folder_store):
    shutil.rmtree(folder_store)
    for command in ("push", "pull", "status"):
        assert laptop.ccsync(command, "shelf", "--all", code=1).err.splitlines() == [
            "error: there is no store at shelf",
            f"hint: Check that the disk with {folder_store} is attached.",
        ]
    assert not folder_store.exists()


@pytest.mark.parametrize("options", [(), ("--no-encrypt",)])
def test_nor_does_it_when_the_remote_is_added_again(options, laptop, tmp_path):
    laptop.session("begin")
    add = ["remote", "add", "usb", tmp_path / "disk/store", *options]
    laptop.ccsync(*add)
    laptop.ccsync("push", "usb")
    (tmp_path / "disk").rename(tmp_path / "away")
    assert "attached" in laptop.refused(*add, "--code") and not (tmp_path / "disk").exists()
    (tmp_path / "disk/store").mkdir(parents=True)  # the store may be the mount point itself
    assert "`ccsync remote remove usb`" in laptop.refused(*add)
    laptop.ccsync("remote", "remove", "usb")
    assert "Created" in laptop.ccsync(*add).out


def test_nor_does_it_when_it_is_given_as_a_folder(laptop, tmp_path):
    laptop.session("begin")
    assert "Created a store at" in laptop.ccsync("push", tmp_path / "disk/store").err
    (tmp_path / "disk").rename(tmp_path / "away")
    assert "attached" in laptop.refused("push", tmp_path / "disk/store") and not (tmp_path / "disk").exists()
    assert "Created" in laptop.ccsync("remote", "add", "usb", tmp_path / "disk/store").out


def test_with_no_default_remote_the_one_that_there_is_gets_named(laptop, folder_store):
    laptop.project()
    assert "name a remote (shelf)" in laptop.refused("pull")
    laptop.session("begin")
    assert "ccsync push shelf --all" in laptop.ccsync("push").out
    for command in (["pull"], ["sync"], ["status"], ["resume", "-n"]):
        assert "You also have: shelf." in laptop.ccsync(*command).err
    assert not laptop.ccsync("pull", "local").err


def test_a_protocol_whose_package_is_missing(laptop):
    assert "fsspec package" in laptop.refused("remote", "add", "far", "no-such-protocol://bucket/x")


def test_a_store_that_goes_during_a_push_is_not_made_anew(laptop, folder_store, monkeypatch):
    laptop.session("work")
    put = FolderBackend.put

    def unplugging(backend, objects):
        if folder_store.exists():
            folder_store.rename(folder_store.with_name("away"))
        put(backend, objects)

    monkeypatch.setattr(FolderBackend, "put", unplugging)
    assert "no longer there" in laptop.ccsync("push", "shelf", code=1).err and not folder_store.exists()
