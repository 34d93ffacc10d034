"""Many objects at once go past botocore's client, which takes over whatever fails."""

import ssl
import subprocess
import threading
from urllib.parse import unquote

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from ccsync.errors import Refused, Unreachable
from ccsync.store import s3_backend
from ccsync.store.backend import Denied, new_name
from tests.rigs.delay import delay_proxy
from tests.rigs.needs import need_program
from tests.rigs.ports import LOOPBACK
from tests.rigs.stores import HANG_UP, proxied

OBJECTS = {f"bundles/{new_name()}": bytes([number]) * 20_000 * (number + 1) for number in range(12)}


@pytest.fixture
def open_backend(monkeypatch):
    def open_backend(bucket, folder="store", seconds=30):
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
        backend = s3_backend.S3Backend(f"{bucket.url}/{folder}", seconds, {})
        assert backend.sizes("log") == {}
        bucket.requests.clear()
        return backend

    monkeypatch.setattr(s3_backend, "_PAUSES", (0,) * len(s3_backend._PAUSES))
    return open_backend


def is_direct(seen):
    return "amz-sdk-invocation-id" not in seen.headers


def there_and_back(backend):
    backend.put(list(OBJECTS.items()))
    return backend.get(list(OBJECTS)) == list(OBJECTS.values())


def is_well_signed(seen, server):
    """Works the signature out as a server would, from what has arrived."""
    names = seen.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    request = AWSRequest(seen.method, f"http://any{seen.path}", {name: seen.headers[name] for name in names})
    request.context["timestamp"] = seen.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(server.access_key, server.secret_key), "s3", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return seen.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize("folder", ["store", "my backup+é/100%?#~"])
def test_each_object_takes_one_signed_request(folder, bucket, open_backend):
    backend = open_backend(bucket, folder)

    assert there_and_back(backend)

    assert len(bucket.requests) == 2 * len(OBJECTS)
    assert all(is_direct(seen) and is_well_signed(seen, bucket.server) for seen in bucket.requests)
    assert all(f"/{folder}/bundles/" in unquote(seen.path) for seen in bucket.requests)
    assert bucket.objects() == {f"{folder}/{name}": data for name, data in OBJECTS.items()}


@pytest.mark.parametrize("code", ["SlowDown", "SignatureDoesNotMatch", HANG_UP])
def test_the_client_repeats_what_fails(code, bucket, open_backend):
    backend = open_backend(bucket)
    bucket.refuse = lambda seen: is_direct(seen) and code

    assert there_and_back(backend)

    assert {seen.method for seen in bucket.requests if is_direct(seen)} == {"PUT"}  # then it has given up


@pytest.mark.parametrize(("code", "error"), [("AccessDenied", Denied), ("ExpiredToken", Refused)])
def test_a_refusal_keeps_its_meaning(code, error, bucket, open_backend):
    backend = open_backend(bucket)
    bucket.refuse = lambda seen: code
    with pytest.raises(error):
        backend.put(list(OBJECTS.items()))


def test_a_missing_object_among_many(bucket, open_backend):
    backend = open_backend(bucket)
    backend.put(list(OBJECTS.items()))
    assert backend.get([f"bundles/{new_name()}", *OBJECTS]) == [None, *OBJECTS.values()]


def test_a_stall_is_waited_for_once(bucket, open_backend):
    backend, over = open_backend(bucket, seconds=1), threading.Event()
    bucket.refuse = lambda seen: over.wait(20) and HANG_UP
    try:
        with pytest.raises(Unreachable, match="no answer for 1 seconds"):
            backend.get(list(OBJECTS))
    finally:
        over.set()
    assert all(map(is_direct, bucket.requests))


@pytest.mark.slow
def test_a_slow_link_is_no_stall(bucket, open_backend):
    """Each object takes longer than the timeout, since all share the link."""
    with delay_proxy(bucket.port, megabits=3) as port:
        bucket.env["AWS_ENDPOINT_URL"] = f"http://{LOOPBACK}:{port}"
        open_backend(bucket).put(list(OBJECTS.items()))
        assert open_backend(bucket, seconds=2).get(list(OBJECTS)) == list(OBJECTS.values())


def test_a_proxy_is_not_gone_past(bucket, open_backend, monkeypatch):
    monkeypatch.setenv("http_proxy", bucket.env["AWS_ENDPOINT_URL"])
    bucket.env["AWS_ENDPOINT_URL"] = bucket.server.endpoint_url

    assert there_and_back(open_backend(bucket))

    assert len(bucket.requests) == 2 * len(OBJECTS)


def test_over_tls_with_a_certificate_of_ones_own(s3_server, open_backend, tmp_path):
    need_program("openssl")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-subj", "/CN=test", "-addext", f"subjectAltName=IP:{LOOPBACK}", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with proxied(s3_server, tls) as bucket:
        bucket.env["AWS_ENDPOINT_URL"] = f"https://{LOOPBACK}:{bucket.port}"
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            open_backend(bucket)
        bucket.env["AWS_CA_BUNDLE"] = str(certificate)

        assert there_and_back(open_backend(bucket))

        assert all(is_direct(seen) and is_well_signed(seen, s3_server) for seen in bucket.requests)
