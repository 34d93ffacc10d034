"""A store in S3, or in anything that speaks its protocol."""

import base64
import contextlib
import hashlib
import io
import logging
import os
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.config import Config
from botocore.handlers import add_expect_header
from botocore.parsers import ResponseParserError
from botocore.session import Session
from botocore.utils import parse_timestamp

from ccsync.errors import CcsyncError, Unreachable
from ccsync.model import limits
from ccsync.store.backend import Inaccessible, TooLarge
from ccsync.store.network_backend import IN_PARALLEL, NetworkBackend
from ccsync.store.s3_direct import BLOCK_BYTES, CONNECTIONS, DirectRequests, Route
from ccsync.store.s3_errors import PASSING, code_of, explained, to_os_error

R = TypeVar("R")

_R2 = "Cloudflare R2"
_SERVICES = {".amazonaws.com": "Amazon S3", ".r2.cloudflarestorage.com": _R2, ".backblazeb2.com": "Backblaze B2"}
_PAUSES = (0.1, 0.3, 0.9, 2.7)  # in seconds, before each further try. botocore itself makes two of each
_MAY_BE_ARCHIVED = ("GLACIER", "DEEP_ARCHIVE")
_CONNECT_SECONDS = 3
_SMALL_UPLOAD = 32 << 10  # it fits into a socket's buffer
_BULK = 8  # objects at once, from which on direct requests are worth their own connections
_NO_OUTPUT = logging.NullHandler()


class _Body(io.BytesIO):
    """An upload that tells each time the connection has room for more of it."""

    def __init__(self, data: bytes, on_read: Callable[[], None]) -> None:
        super().__init__(data)
        self._on_read = on_read

    def read(self, size: int | None = -1) -> bytes:
        self._on_read()
        return super().read(size if size is None else min(size, BLOCK_BYTES))


class S3Backend(NetworkBackend):
    """Keeps each object in a bucket. It uses botocore itself: s3fs takes twice as long to load.

    Retries multiply botocore's timeouts, so stalls are watched for here.
    """

    concurrency, _at_once = IN_PARALLEL

    def __init__(self, url: str, stall_seconds: float, options: dict[str, str]) -> None:
        super().__init__(url)
        logging.getLogger("botocore").addHandler(_NO_OUTPUT)  # or its warnings are printed with a traceback
        self._root = url.removeprefix("s3://").rstrip("/")
        self._bucket = self._root.partition("/")[0]
        self._profile = options.get("profile") or os.environ.get("AWS_PROFILE", "")
        self._has_answered = False  # until then nothing is tried again: a dead endpoint is reported within seconds
        self._stall_seconds, self._last_progress, self._has_stalled = stall_seconds, 0.0, False
        self._route: Route | None = None
        self._direct: DirectRequests | None = None
        self._lock = threading.Lock()
        self._endpoint, self._region = options.get("endpoint") or None, options.get("region") or None
        with self._as_user_errors():
            self._session = Session(profile=options.get("profile") or None)
            self._session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parsed_time)
            self._client = self._new_client(min(stall_seconds, _CONNECT_SECONDS))
            found = self._client.meta  # the endpoint and the region may each be set in several places
            host = urlsplit(found.endpoint_url).hostname or ""
            self.description = next((name for end, name in _SERVICES.items() if host.endswith(end)), "another S3")
            # R2 refuses the region that the user has set for AWS.
            if self.description == _R2 and not self._region and found.region_name not in ("auto", "us-east-1"):
                self._region = "auto"
                self._client = self._new_client(min(stall_seconds, _CONNECT_SECONDS))
            # Asking whether a small upload is welcome takes as long as sending it.
            self._client.meta.events.unregister("before-call.s3", add_expect_header)
            self._client.meta.events.register("before-send.s3.ListObjectsV2", self._note_route)
            # The timeout for connecting is also the one for sending, which may have to wait on a slow link.
            self._client_for_uploads = self._new_client(stall_seconds * 2)

    def _new_client(self, connect_seconds: float) -> Any:
        config = Config(
            connect_timeout=connect_seconds,
            read_timeout=self._stall_seconds * 2,
            max_pool_connections=CONNECTIONS,
            retries={"total_max_attempts": 2, "mode": "standard"},
            # The default checksums break some services that imitate S3.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return self._session.create_client("s3", self._region, endpoint_url=self._endpoint, config=config)

    def _note_route(self, request: Any, **_: object) -> None:
        self._route = Route.of(request)

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        self._prepare_for(len(objects))
        super().put(objects)

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        self._prepare_for(len(names))
        return super().get(names)

    def _prepare_for(self, count: int) -> None:
        with self._lock, contextlib.suppress(OSError):  # the certificates may be in a form that only the client takes
            if count >= _BULK and self._route and not self._direct:
                self._direct = DirectRequests(self._session, self._route, self._stall_seconds, self._note_progress)

    def _directly(self, request: Callable[[DirectRequests], R]) -> R | None:
        if self._direct is None or self._has_stalled:
            return None
        started = time.monotonic()
        if not (result := request(self._direct)):
            self._look_for_stall(started)
        return result

    def close(self) -> None:
        for each in filter(None, (self._client, self._client_for_uploads, self._direct)):
            each.close()

    def erase(self) -> None:
        with self._as_user_errors():
            keys = [key for key, _ in self._list(self._root)]
        self._each(self._remove, [f"{self._bucket}/{key}" for key in keys])

    def _address(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": path.partition("/")[2]}

    def _write(self, path: str, data: bytes) -> None:
        # A bucket with Object Lock wants a checksum, and this is the one that every service knows.
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        key = self._address(path)["Key"]
        if self._directly(lambda direct: direct.put(key, _Body(data, self._note_progress), len(data), md5)):
            return
        client = self._client if len(data) <= _SMALL_UPLOAD else self._client_for_uploads
        put = partial(client.put_object, ContentMD5=md5, **self._address(path))
        self._call(lambda: put(Body=_Body(data, self._note_progress)))  # a body can be read only once

    def _read(self, path: str) -> bytes:
        if data := self._directly(lambda direct: direct.get(self._address(path)["Key"])):
            return data
        try:
            return self._call(partial(self._download, path))
        except OSError as error:
            if code_of(error) == "InvalidObjectState":
                where = ["--bucket", self._bucket, "--key", self._address(path)["Key"], "--restore-request", "Days=7"]
                thaw = shlex.join(["aws", "s3api", "restore-object", *where])
                hint = f"Take the store out of the bucket's lifecycle rule, and run `{thaw}`."
                raise Inaccessible(f"{self._name_of(path)} is archived, as in Glacier", hint) from error
            raise

    def _download(self, path: str) -> bytes:
        body, chunks, size = self._client.get_object(**self._address(path))["Body"], [], 0
        try:
            while size <= limits.STORE_OBJECT and (chunk := body.read(BLOCK_BYTES)):
                self._note_progress()
                chunks.append(chunk)
                size += len(chunk)
        except Exception as error:  # a connection that breaks in mid-answer has many names
            raise exceptions.HTTPClientError(error=error) from error
        finally:
            body.close()
        if size > limits.STORE_OBJECT:
            raise TooLarge(self._name_of(path))
        return b"".join(chunks)

    def _size(self, path: str) -> int:
        return sum(size for _, size in self._list(path, ending=""))

    def _remove(self, path: str) -> None:
        self._call(partial(self._client.delete_object, **self._address(path)))

    def _list(self, path: str, ending: str = "/") -> list[tuple[str, int]]:
        """Returns each key below `path`, with its size."""
        found, page = [], {"Bucket": self._bucket, "Prefix": path.partition("/")[2] + ending}
        while True:
            reply = self._call(partial(self._client.list_objects_v2, **page))
            for entry in reply.get("Contents", []):
                found.append((entry["Key"], entry["Size"]))
                if entry.get("StorageClass") in _MAY_BE_ARCHIVED:
                    self.archived.add(self._name_of(f"{self._bucket}/{entry['Key']}"))
            if not reply.get("IsTruncated"):
                return found
            page["ContinuationToken"] = reply["NextContinuationToken"]

    def _call(self, request: Callable[[], R]) -> R:
        """Makes a request, and makes it anew after a failure that may pass."""
        pauses = iter(_PAUSES)
        while True:
            try:
                reply = self._watched(request)
            except (exceptions.BotoCoreError, exceptions.ClientError, ResponseParserError) as error:
                pause = next(pauses, None)
                if pause is None or not self._may_pass(error):
                    if isinstance(error, exceptions.ClientError):
                        raise to_os_error(error) from error
                    raise
                time.sleep(pause)
            else:
                self._has_answered = True
                return reply

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, exceptions.ClientError):
            return error.response.get("Error", {}).get("Code") in PASSING
        return self._has_answered and isinstance(error, exceptions.HTTPClientError | ResponseParserError)

    def _note_progress(self) -> None:
        self._last_progress = time.monotonic()

    def _look_for_stall(self, started: float) -> None:
        self._has_stalled |= time.monotonic() - max(started, self._last_progress) > self._stall_seconds

    def _watched(self, request: Callable[[], R]) -> R:
        """Runs a request until it ends, or until no request has moved a byte for the timeout.

        They are judged together: on a slow link, one of many may well have to wait that long for its turn.
        """
        started, future = time.monotonic(), Future[R]()
        if not self._has_stalled:
            threading.Thread(target=_run, args=(request, future), daemon=True).start()  # it may be left behind
        while not self._has_stalled and not wait([future], timeout=0.1).done:
            self._look_for_stall(started)
        if not future.done():
            raise Unreachable(
                f"lost the connection to {self._url}: no answer for {self._stall_seconds:g} seconds",
                "Check the network, then run the command again; it goes on from what arrived.",
            )
        self._note_progress()
        return future.result()

    def _is_missing_object(self, error: FileNotFoundError) -> bool:
        self._has_answered = True
        return code_of(error) != "NoSuchBucket"

    def _to_user_error(self, error: Exception) -> CcsyncError:
        return explained(error, self._url, self._profile) or super()._to_user_error(error)


def _run(request: Callable[[], R], future: Future[R]) -> None:
    try:
        future.set_result(request())
    except BaseException as error:
        future.set_exception(error)


def _parsed_time(text: str) -> datetime:
    """botocore's own parser takes most of the time of a long listing."""
    try:
        moment = datetime.fromisoformat(text)
    except (ValueError, TypeError):
        moment = None
    return moment if moment and moment.tzinfo else parse_timestamp(text)
