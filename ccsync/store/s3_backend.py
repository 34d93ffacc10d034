"""A store in S3, or in anything that speaks its protocol."""

import asyncio
import io
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import wait
from typing import Any, TypeVar

from botocore import exceptions

from ccsync.errors import CcsyncError, Unreachable
from ccsync.files.interface import CHUNK
from ccsync.store.backend import Inaccessible
from ccsync.store.fsspec_backend import FsspecBackend

R = TypeVar("R")

_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_CREDENTIALS_HINT = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or log in again."
_DOWNLOAD_ATTEMPTS = 3


class _Body(io.BytesIO):
    """An upload that tells each time the connection has room for more of it."""

    def __init__(self, data: bytes, on_read: Callable[[], None]) -> None:
        super().__init__(data)
        self._on_read = on_read

    def read(self, size: int | None = -1) -> bytes:
        self._on_read()
        return super().read(size)


class S3Backend(FsspecBackend):
    """Keeps each object in a bucket.

    botocore has no timeout for sending, and retries multiply the one for receiving. So stalls are watched for here.
    """

    def __init__(self, url: str, stall_seconds: float, options: dict[str, str]) -> None:
        super().__init__(
            url,
            profile=options.get("profile") or None,
            endpoint_url=options.get("endpoint") or None,
            config_kwargs={
                "connect_timeout": min(stall_seconds, 3),
                "read_timeout": stall_seconds * 2,
                "max_pool_connections": 80,
                "retries": {"total_max_attempts": 2, "mode": "standard"},
                # The default checksums break some services that imitate S3.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
            },
        )
        self._fs.retries = 1  # until the service has answered once: a dead endpoint is reported within seconds
        self._stall_seconds, self._last_progress, self._has_stalled = stall_seconds, 0.0, False

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        def put_one(pair: tuple[str, bytes]) -> None:
            bucket, _, key = f"{self._root}/{pair[0]}".partition("/")
            body = _Body(pair[1], self._note_progress)
            self._watched(self._fs._call_s3("put_object", Bucket=bucket, Key=key, Body=body))

        self._each(put_one, objects)

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        found = super().get(names)
        self._fs.retries = 5
        return found

    def _read(self, path: str) -> bytes:
        return self._watched(self._download(path))

    async def _download(self, path: str, attempts: int = _DOWNLOAD_ATTEMPTS) -> bytes:
        bucket, _, key = path.partition("/")
        body = (await self._fs._call_s3("get_object", Bucket=bucket, Key=key))["Body"]
        chunks = []
        try:
            while chunk := await body.read(CHUNK):
                self._note_progress()
                chunks.append(chunk)
        except Exception:  # a connection that breaks in mid-answer has many names
            if attempts == 1:
                raise
            return await self._download(path, attempts - 1)
        finally:
            body.close()
        return b"".join(chunks)

    def _remove(self, path: str) -> None:
        self._watched(self._fs._rm_file(path))

    def _list(self, path: str) -> list[tuple[str, int]]:
        """Returns each key below `path`, with its size. s3fs's own listing costs more requests."""
        bucket, _, prefix = path.partition("/")
        found, page = [], dict[str, str]()
        while True:
            reply = self._watched(self._fs._call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix + "/", **page))
            found += [(entry["Key"], entry["Size"]) for entry in reply.get("Contents", [])]
            if not reply.get("IsTruncated"):
                return found
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def _note_progress(self) -> None:
        self._last_progress = time.monotonic()

    def _watched(self, request: Coroutine[Any, Any, R]) -> R:
        """Runs a request until it ends, or until no request has moved a byte for the timeout.

        They are judged together: on a slow link, one of many may well have to wait that long for its turn.
        """
        started, future = time.monotonic(), asyncio.run_coroutine_threadsafe(request, self._fs.loop)
        try:
            while not self._has_stalled and not wait([future], timeout=0.1).done:
                self._has_stalled |= time.monotonic() - max(started, self._last_progress) > self._stall_seconds
            if not future.done():
                raise Unreachable(
                    f"lost the connection to {self._url}: no answer for {self._stall_seconds:g} seconds",
                    "Check the network, then run the command again; it goes on from what arrived.",
                )
            self._note_progress()
            return future.result()
        finally:
            future.cancel()

    def _is_missing_object(self, error: FileNotFoundError) -> bool:
        return _code(error) != "NoSuchBucket"

    def _to_user_error(self, error: Exception) -> CcsyncError:
        if isinstance(error, CcsyncError):
            return error
        bucket = self._url.split("/")[2]
        cause = error.__cause__ if isinstance(error.__cause__, exceptions.BotoCoreError) else error
        if isinstance(cause, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return CcsyncError(f"no AWS credentials were found for {self._url}", _CREDENTIALS_HINT)
        if isinstance(cause, exceptions.ProfileNotFound | exceptions.SSOError | exceptions.TokenRetrievalError):
            return CcsyncError(f"no usable AWS credentials for {self._url}: {cause}", _CREDENTIALS_HINT)
        if isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError):
            return Unreachable(
                f"cannot reach the endpoint of {self._url}: {cause}", "Check the network and the endpoint."
            )
        if _code(error) == "NoSuchBucket":
            return CcsyncError(f"the bucket {bucket} does not exist", "Create it, or check its name and the endpoint.")
        if _code(error) in _BAD_CREDENTIALS:
            return CcsyncError(f"the AWS credentials for {self._url} were rejected: {error}", _CREDENTIALS_HINT)
        return super()._to_user_error(error)


def _code(error: Exception) -> str:
    """Returns the service's code for an error. s3fs turns it into an OSError, and keeps the original as the cause."""
    return str(getattr(error.__cause__, "response", {}).get("Error", {}).get("Code", ""))
