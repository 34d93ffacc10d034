"""Gets and puts S3 objects in bulk, for a third of the processor time that botocore's client takes for each.

It goes by a request that the client has made, and serves only where all goes well. The client repeats whatever fails
here, so redirects, retries and the meaning of errors stay its own.
"""

import logging
import os
import re
import ssl
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from ccsync.files.interface import CHUNK
from ccsync.model import limits

log = logging.getLogger(__name__)

BLOCK_BYTES = 32 << 10  # each counts as progress, and on a slow link many connections share little
CONNECTIONS = 80
_USUAL_SIGNATURE = re.compile(rb"AWS4-HMAC-SHA256 Credential=\S+/\d{8}/([^/]+)/s3/aws4_request")


class Route(NamedTuple):
    """Where a bucket's requests go, and for which region they are signed."""

    url: str
    region: str
    user_agent: str

    @classmethod
    def of(cls, listing: Any) -> "Route | None":
        """Takes it from the client's request for a listing. None if that is signed in some other way."""
        signed = _USUAL_SIGNATURE.match(listing.headers.get("Authorization", b""))
        if signed is None:
            return None
        return cls(listing.url.partition("?")[0].rstrip("/"), signed[1].decode(), listing.headers["User-Agent"])


class DirectRequests:
    """Threads may share it."""

    def __init__(self, session: Any, route: Route, timeout: float, on_progress: Callable[[], None]) -> None:
        self._credentials, self._route, self._on_progress = session.get_credentials(), route, on_progress
        self._has_worked, self._is_useless = False, bool(get_environ_proxies(route.url))
        context = None
        if route.url.startswith("https:"):  # the client would read the certificates again for each connection
            own = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
            context = ssl.create_default_context(cafile=own or get_cert_path(True))
        self._pool = urllib3.PoolManager(
            maxsize=CONNECTIONS, timeout=timeout, retries=False, blocksize=BLOCK_BYTES, ssl_context=context
        )

    def get(self, key: str) -> bytes | None:
        """Returns None if the client must try."""
        return self._request("GET", key, {}, None)

    def put(self, key: str, body: IO[bytes], size: int, md5: str) -> bool:
        """Returns False if the client must try."""
        return self._request("PUT", key, {"Content-MD5": md5, "Content-Length": str(size)}, body) is not None

    def close(self) -> None:
        self._pool.clear()

    def _request(self, method: str, key: str, headers: Mapping[str, str], body: IO[bytes] | None) -> bytes | None:
        if self._is_useless:
            return None
        try:
            answer = self._answer_to(self._signed(method, key, headers, body))
        except Exception as error:  # the client meets the same one, and knows what it means
            log.debug("a direct request has failed: %s", type(error).__name__)
            answer = None
        self._has_worked |= answer is not None
        self._is_useless = not self._has_worked
        return answer

    def _signed(self, method: str, key: str, headers: Mapping[str, str], body: IO[bytes] | None) -> Any:
        url = f"{self._route.url}/{quote(key, safe='/~')}"
        request = AWSRequest(method, url, {"User-Agent": self._route.user_agent, **headers}, body)
        request.context["has_streaming_input"] = body is not None  # so that over TLS its MD5 is enough
        S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", self._route.region).add_auth(request)
        return request

    def _answer_to(self, request: Any) -> bytes | None:
        response = self._pool.urlopen(
            request.method,
            request.url,
            redirect=False,
            body=request.data,
            headers=dict(request.headers.items()),
            preload_content=False,
            decode_content=False,
        )
        size = response.headers.get("Content-Length", "")
        # Without a length, an answer that was cut short would pass for whole.
        if response.status != 200 or not size.isdecimal() or int(size) > limits.STORE_OBJECT:
            response.close()
            return None
        chunks = []
        while chunk := response.read1(CHUNK, decode_content=False):  # whatever has come
            self._on_progress()
            chunks.append(chunk)
        self._on_progress()
        response.release_conn()
        return b"".join(chunks) if sum(map(len, chunks)) == int(size) else None
