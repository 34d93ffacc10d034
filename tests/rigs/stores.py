"""S3 on loopback, behind a proxy that counts requests and can refuse them.

The server is moto's. With CCSYNC_TEST_S3=seaweed it is SeaweedFS, whose `weed` must be on the PATH.
"""

import contextlib
import http.client
import logging
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.rigs.needs import OUTER_ENVIRONMENT
from tests.rigs.ports import LOOPBACK
from tests.rigs.seaweed import S3Server, seaweed

HANG_UP = "no answer at all"
_STATUS = {"SlowDown": 503, "InternalError": 500, "RequestTimeout": 400}


class Seen(NamedTuple):
    method: str
    path: str
    size: int
    headers: dict


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def forward(self):
        bucket, body = self.server.bucket, self.rfile.read(int(self.headers.get("content-length", 0)))
        bucket.requests.append(
            Seen(self.command, self.path, len(body), {k.lower(): v for k, v in self.headers.items()})
        )
        code = bucket.refuse(bucket.requests[-1])
        if code == HANG_UP:
            self.close_connection = True
            return None
        if code:
            error = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
            return self.answer(_STATUS.get(code, 403), [], error.encode())
        upstream = http.client.HTTPConnection(LOOPBACK, bucket.server.port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers | {"Host": bucket.host or headers["Host"]})
        reply = upstream.getresponse()
        self.answer(reply.status, reply.getheaders(), reply.read())
        return upstream.close()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = do_POST = forward


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A dropped connection is the client's to retry. Printed, it would pass for ccsync's own traceback."""


class Bucket:
    def __init__(self, server, port):
        self.server, self.requests, self.refuse = server, [], lambda request: None
        self.port, self.prefix = port, uuid.uuid4().hex
        self.host = ""  # what the server is told. moto takes the start of any other host's name for a bucket
        self.url = f"s3://{server.bucket}/{self.prefix}"
        self.env = server.env | {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}"}

    def add_to(self, computer, *options):
        computer.env |= self.env
        computer.ccsync("remote", "add", "s3", self.url, *options)
        self.requests.clear()

    def delete(self, name):
        self.server.client().delete_object(Bucket=self.server.bucket, Key=f"{self.prefix}/{name}")

    def objects(self):
        client, where = self.server.client(), {"Bucket": self.server.bucket}
        pages = client.get_paginator("list_objects_v2").paginate(Prefix=self.prefix, **where)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return {key.partition("/")[2]: client.get_object(Key=key, **where)["Body"].read() for key in keys}


@contextlib.contextmanager
def moto():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    running = ThreadedMotoServer(ip_address=LOOPBACK, port=0, verbose=False)
    running.start()
    try:
        server = S3Server(running.get_host_and_port()[1])
        server.client().create_bucket(Bucket=server.bucket)
        yield server
    finally:
        running.stop()


@contextlib.contextmanager
def proxied(server, tls=None):
    with _ProxyServer((LOOPBACK, 0), _Proxy) as proxy:
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        proxy.bucket = Bucket(server, proxy.server_port)
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy.bucket
        finally:
            proxy.shutdown()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    is_seaweed = OUTER_ENVIRONMENT.get("CCSYNC_TEST_S3") == "seaweed"
    with seaweed(tmp_path_factory.mktemp("seaweed")) if is_seaweed else moto() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    with proxied(s3_server) as bucket:
        yield bucket


@pytest.fixture
def folder_store(tmp_path, laptop, desktop):
    """Unencrypted, and known to both computers as `shelf`."""
    folder = tmp_path / "shelf"
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "shelf", folder, "--no-encrypt")
    return folder


@pytest.fixture
def days_pass(monkeypatch):
    def days_pass(days):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)

    return days_pass


@pytest.fixture
def vault(tmp_path, laptop, desktop):
    """Encrypted, and known to both computers as `vault`."""
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "vault", tmp_path / "vault")
    return tmp_path / "vault"


def added_by(run, store, folder="bundles"):
    """Returns the objects that a run adds to a folder store."""
    before = set(store.glob(f"{folder}/*"))
    run()
    return sorted(set(store.glob(f"{folder}/*")) - before)


def _flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": _flip,
    "overwritten": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}
