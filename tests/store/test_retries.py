"""A request that is tried again is the same request, and one that fails for good is never reported as done."""

import itertools

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from ccsync.store import s3_backend
from ccsync.store.backend import new_name
from tests.rigs.stores import HANG_UP


@pytest.fixture
def on_s3(laptop, desktop, bucket, monkeypatch):
    monkeypatch.setattr(s3_backend, "_PAUSES", (0,) * len(s3_backend._PAUSES))
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    for each in (laptop, desktop):
        bucket.add_to(each, "--no-encrypt")
    return laptop.session("begin")


def three_times_each(code):
    tries = {}
    return lambda seen: next(tries.setdefault((seen.method, seen.path), itertools.count())) < 3 and code


@pytest.mark.parametrize("code", ["SlowDown", "InternalError", "RequestTimeout", HANG_UP])
def test_a_failure_that_passes(code, laptop, desktop, bucket, on_s3):
    refuse = three_times_each(code)
    bucket.refuse = lambda seen: "store.json" not in seen.path and refuse(seen)
    assert laptop.actions("push", "s3", "--allow-secrets") == {on_s3.id: "stored"}
    sizes = {(seen.path, seen.size) for seen in bucket.requests if seen.method == "PUT"}
    assert len(sizes) == len(dict(sizes)) == 2 and all(size for _, size in sizes)
    desktop.ccsync("pull", "s3", "--all")
    assert desktop.find(on_s3.id).prompts == ["begin"]


@pytest.mark.parametrize("folder", ["/bundles/", "/log/"])
def test_a_failure_that_lasts(folder, laptop, bucket, on_s3):
    bucket.refuse = lambda seen: seen.method == "PUT" and folder in seen.path and "SlowDown"
    assert "stored" not in laptop.ccsync("push", "s3", "--allow-secrets", code=1).out
    bucket.refuse = lambda seen: None
    laptop.ccsync("push", "s3", "--allow-secrets")
    assert laptop.ccsync("store", "verify", "s3", "--read-data", "--json").json["sessions"] == 1


def test_a_file_system_that_cuts_an_object_short(laptop, monkeypatch):
    laptop.ccsync("remote", "add", "odd", f"memory://{new_name()}", "--no-encrypt")
    laptop.session("begin")
    real = MemoryFileSystem.pipe_file
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", lambda self, path, data: real(self, path, b""))
    assert "arrived with 0 of" in laptop.ccsync("push", "odd", "--allow-secrets", code=1).err


@pytest.mark.slow
def test_an_archived_object_is_called_that_and_is_not_built_on(laptop, desktop, bucket, on_s3, days_pass):
    laptop.ccsync("push", "s3", "--allow-secrets")
    ((name, data),) = [each for each in bucket.objects().items() if each[0].startswith("bundles/")]
    where = {"Bucket": bucket.server.bucket, "Key": f"{bucket.prefix}/{name}"}
    bucket.server.client().put_object(Body=data, StorageClass="GLACIER", **where)
    bucket.refuse = lambda seen: seen.method == "GET" and seen.path.endswith(name) and "InvalidObjectState"
    for command in (["pull", "s3", "--all"], ["store", "verify", "s3"]):
        done = desktop.ccsync(*command, code=None)
        assert done.code and f"{name} is archived" in done.out + done.err and "credentials" not in done.out + done.err

    days_pass(1)
    on_s3.say("more")
    laptop.ccsync("push", "s3", "--allow-secrets")
    desktop.ccsync("pull", "s3", "--all")
    assert desktop.find(on_s3.id).prompts == ["begin", "more"]
