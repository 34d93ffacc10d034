"""Each way in which a store cannot be used has its own line."""

import shutil

import pytest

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
    (folder_store / "store.json").write_text('{"format": 2, "more": true}')
    assert "has format 2" in laptop.refused("push", "shelf", "--all")


def test_a_disk_that_is_not_attached_gets_no_new_store(laptop, folder_store):
    shutil.rmtree(folder_store)
    for command in ("push", "pull", "status"):
        assert laptop.refused(command, "shelf", "--all").splitlines() == [
            "error: there is no store at shelf",
            f"hint: Check that the disk with {folder_store} is attached.",
        ]
    assert not folder_store.exists()


def test_a_protocol_whose_package_is_missing(laptop):
    assert "fsspec package" in laptop.refused("remote", "add", "far", "no-such-protocol://bucket/x")
