"""Services that speak S3, each with a demand of its own."""

import base64
import hashlib
import socket

import pytest
from botocore import credentials

from tests.rigs.ports import LOOPBACK, free_port
from tests.rigs.sessions import write

KNOWS_AWS_LOGIN = hasattr(credentials, "LoginProvider")


def only_in(*regions):
    def refuse(request):
        return None if request.headers["authorization"].split("/")[2] in regions else "InvalidRegionName"

    return refuse


@pytest.fixture
def with_aws_region(laptop, bucket):
    laptop.env |= {name: value for name, value in bucket.env.items() if "REGION" not in name}
    write(laptop.home / ".aws/config", "[default]\nregion = eu-central-1\n")
    return laptop.session("begin")


@pytest.mark.parametrize("told_by", ["option", "environment"])
def test_r2_needs_no_region(told_by, laptop, bucket, with_aws_region, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **how: look_up(LOOPBACK, *more, **how))
    bucket.host = LOOPBACK
    endpoint, bucket.refuse = f"http://account.r2.cloudflarestorage.com:{bucket.port}", only_in("auto", "us-east-1")
    options = ["--endpoint", endpoint] if told_by == "option" else []
    laptop.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9" if options else endpoint
    laptop.ccsync("remote", "add", "r2", bucket.url, "--no-encrypt", *options)
    assert laptop.actions("push", "r2", "--allow-secrets") == {with_aws_region.id: "stored"}


def test_any_other_service_is_given_its_region(laptop, bucket, with_aws_region):
    bucket.refuse = only_in("garage")
    assert "--region" in laptop.refused("remote", "add", "s3", bucket.url, "--no-encrypt")
    laptop.ccsync("remote", "add", "s3", bucket.url, "--no-encrypt", "--region", "garage")
    assert 'region = "garage"' in laptop.config.read_text()
    assert laptop.actions("push", "s3", "--allow-secrets") == {with_aws_region.id: "stored"}
    assert "for s3:// stores" in laptop.ccsync("remote", "add", "x", "./x", "--region", "auto", code=2).err


def test_a_bucket_with_object_lock_gets_a_checksum(laptop, bucket):
    laptop.session("begin")
    bucket.add_to(laptop, "--no-encrypt")
    laptop.ccsync("push", "s3", "--allow-secrets")
    sent = {request.headers["content-md5"] for request in bucket.requests if request.method == "PUT"}
    assert sent and sent <= {
        base64.b64encode(hashlib.md5(data).digest()).decode() for data in bucket.objects().values()
    }


@pytest.mark.parametrize(
    ("profile", "hint"),
    [
        ("login_session = arn:aws:iam::0:user/x", "[aws-login]" if KNOWS_AWS_LOGIN else "no AWS credentials"),
        (
            "sso_session = s\nsso_account_id = 0\nsso_role_name = r\n"
            "[sso-session s]\nsso_region = us-east-1\nsso_start_url = http://127.0.0.1:9",
            "aws sso login --profile work",
        ),
    ],
)
def test_a_profile_that_needs_a_login(profile, hint, laptop):
    write(laptop.home / ".aws/config", f"[profile work]\n{profile}\n")
    assert hint in laptop.installed("remote", "add", "s3", "s3://bucket/x", "--profile", "work", code=1).err


@pytest.mark.slow
def test_trying_again_is_suggested_only_where_it_may_help(laptop, bucket):
    laptop.session("begin")
    bucket.add_to(laptop, "--no-encrypt")
    for code, may_help in {"InternalError": True, "NotImplemented": False, "RequestTimeTooSkewed": False}.items():
        bucket.refuse = lambda request, code=code: code
        assert ("again" in laptop.refused("push", "s3")) == may_help


@pytest.mark.parametrize(
    ("url", "hint"),
    [
        ("r2://bucket/x", "--endpoint"),
        ("https://example.invalid/bucket", "--endpoint"),
        ("s4://bucket/x", "ccsync knows s3://"),
        ("simplecache::s4://bucket/x", "ccsync knows s3://"),
    ],
)
def test_an_unknown_scheme_has_its_own_hint(url, hint, laptop):
    said = laptop.refused("push", url, "--all")
    assert hint in said and "again" not in said


@pytest.mark.parametrize("start", ["ftp://me:HUNTER%32@", "simplecache::ftp://me:HUNTER2@", "s4://me:HUNTER2@"])
def test_no_error_shows_a_password(start, laptop):
    done = laptop.ccsync("push", f"{start}{LOOPBACK}:{free_port()}/x", "--all", "--json", code=1)
    assert "HUNTER" not in done.out + done.err
