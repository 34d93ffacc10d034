"""What the errors of S3 and of its credentials mean."""

import shlex
from typing import Any

from botocore import exceptions

from ccsync.errors import CcsyncError, Refused, Unreachable

_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_CREDENTIALS_HINT = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or log in again."
_WRONG_REGION = (
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
    "InvalidRegionName",
    "PermanentRedirect",
)
PASSING = (
    "InternalError",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "BadDigest",
    "TooManyRequests",
    "429",
    "500",
    "502",
    "503",
    "504",
)


def to_os_error(error: Any) -> OSError:
    """Returns a service's refusal as the error that a file system would raise."""
    message = error.response.get("Error", {}).get("Message") or str(error)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if status == 404:
        return FileNotFoundError(message)
    return PermissionError(message) if status in (401, 403, 405) else OSError(message)


def code_of(error: Exception) -> str:
    """Returns the service's code for an error from `to_os_error`, whose cause is the original."""
    return str(getattr(error.__cause__, "response", {}).get("Error", {}).get("Code", ""))


def _is_of_login(error: BaseException) -> bool:
    """Whether a session from `aws login` is at fault. Older releases of botocore have no types for that."""
    return type(error).__name__.startswith("Login")


def explained(error: Exception, url: str, profile: str) -> CcsyncError | None:
    """Returns the error in the words of a user of S3, if there are any for it."""
    if isinstance(error, CcsyncError):
        return error
    bucket = url.split("/")[2]
    cause = error.__cause__ if isinstance(error.__cause__, exceptions.BotoCoreError) else error
    if isinstance(cause, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return Refused(f"no AWS credentials were found for {url}", _CREDENTIALS_HINT)
    if isinstance(cause, exceptions.MissingDependencyException):
        hint = "A profile from `aws login` needs one more package. Install ccsync with the extra [aws-login]."
        return CcsyncError(f"the AWS credentials for {url} cannot be used without botocore[crt]", hint)
    if isinstance(cause, exceptions.SSOError | exceptions.TokenRetrievalError):
        return _not_logged_in(url, profile, "aws", "sso", "login")
    if _is_of_login(cause):
        return _not_logged_in(url, profile, "aws", "login")
    if isinstance(cause, exceptions.ProfileNotFound | exceptions.CredentialRetrievalError):
        return Refused(f"no usable AWS credentials for {url}: {cause}".strip(), _CREDENTIALS_HINT)
    if isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError):
        return Unreachable(f"cannot reach the endpoint of {url}: {cause}", "Check the network and the endpoint.")
    if code_of(error) == "NoSuchBucket":
        return CcsyncError(f"the bucket {bucket} does not exist", "Create it, or check its name and the endpoint.")
    if code_of(error) in _BAD_CREDENTIALS:
        return Refused(f"the AWS credentials for {url} were rejected: {error}", _CREDENTIALS_HINT)
    if code_of(error) in _WRONG_REGION or isinstance(cause, exceptions.InvalidRegionError):
        hint = "Name the bucket's region: `ccsync remote add` takes --region, and the config file `region`."
        return CcsyncError(f"the region for {url} is wrong: {error}", hint)
    if code_of(error) == "RequestTimeTooSkewed":
        return CcsyncError(f"{url} refuses requests with this machine's time", "Set its clock.")
    if code_of(error) in PASSING:
        return Unreachable(f"the service behind {url} has failed: {code_of(error)}", "Run the command again later.")
    return None


def _not_logged_in(url: str, profile: str, *command: str) -> CcsyncError:
    login = shlex.join([*command, *(["--profile", profile] if profile else [])])
    return Refused(f"the AWS login for {url} is missing or has expired", f"Run `{login}`.")
