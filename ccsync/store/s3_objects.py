"""A store in S3, or in anything that speaks its protocol."""

from collections.abc import Sequence

from botocore import exceptions

from ccsync.errors import CcsyncError
from ccsync.store.fsspec_objects import FsspecObjects

_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_CREDENTIALS_HINT = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or log in again."


class S3Objects(FsspecObjects):
    def __init__(self, url: str, stall_seconds: float, options: dict[str, str]) -> None:
        super().__init__(
            url,
            profile=options.get("profile") or None,
            endpoint_url=options.get("endpoint") or None,
            max_concurrency=1,  # otherwise every read begins with a HEAD request
            config_kwargs={
                "connect_timeout": min(stall_seconds, 3),
                "read_timeout": stall_seconds,
                "max_pool_connections": 80,
                "retries": {"total_max_attempts": 2, "mode": "standard"},
                # The default checksums break some services that imitate S3.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
            },
        )
        self._fs.retries = 1  # until the service has answered once: a dead endpoint is reported within seconds

    def get(self, names: Sequence[str]) -> list[bytes | None]:
        found = super().get(names)
        self._fs.retries = 5
        return found

    def _list(self, path: str) -> list[tuple[str, int]]:
        """s3fs's own listing spends two more requests on a folder that is empty."""
        bucket, _, prefix = path.partition("/")
        found, page = [], dict[str, str]()
        while True:
            reply = self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix + "/", **page)
            found += [(entry["Key"], entry["Size"]) for entry in reply.get("Contents", [])]
            if not reply.get("IsTruncated"):
                return found
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def _is_missing_object(self, error: FileNotFoundError) -> bool:
        return _code(error) != "NoSuchBucket"

    def _explain(self, error: Exception) -> CcsyncError:
        bucket = self._url.split("/")[2]
        cause = error.__cause__ if isinstance(error.__cause__, exceptions.BotoCoreError) else error
        if isinstance(cause, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return CcsyncError(f"no AWS credentials were found for {self._url}", _CREDENTIALS_HINT)
        if isinstance(cause, exceptions.ProfileNotFound | exceptions.SSOError | exceptions.TokenRetrievalError):
            return CcsyncError(f"no usable AWS credentials for {self._url}: {cause}", _CREDENTIALS_HINT)
        if isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError):
            return CcsyncError(
                f"cannot reach the endpoint of {self._url}: {cause}", "Check the network and the endpoint."
            )
        if _code(error) == "NoSuchBucket":
            return CcsyncError(f"the bucket {bucket} does not exist", "Create it, or check its name and the endpoint.")
        if _code(error) in _BAD_CREDENTIALS:
            return CcsyncError(f"the AWS credentials for {self._url} were rejected: {error}", _CREDENTIALS_HINT)
        return super()._explain(error)


def _code(error: Exception) -> str:
    """s3fs turns the service's errors into OSErrors, and keeps the original as the cause."""
    return str(getattr(error.__cause__, "response", {}).get("Error", {}).get("Code", ""))
