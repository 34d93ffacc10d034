"""The stores that lie elsewhere: in S3, over SFTP, behind rclone, and wherever else fsspec reaches."""

import re

from ccsync.endpoints.base import Usage
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.ssh import Address
from ccsync.store.backend import Backend

_SPARINGLY = (5, 40)  # where each request is paid for, or counts against a quota


class S3Store(StoreEndpoint):
    usage = Usage("s3://bucket/prefix", "a store in S3")
    own_settings = ("profile", "endpoint", "region")
    poll_seconds = _SPARINGLY

    @classmethod
    def normal_url(cls, url: str) -> str:
        url = super().normal_url(url)
        if url == "s3://":
            raise UsageError("s3:// names no bucket", "Write s3://BUCKET/PREFIX.")
        return url

    def open_backend(self) -> Backend:
        from ccsync.store.s3_backend import S3Backend  # botocore is slow to load

        options = {key: getattr(self.settings, key) for key in self.own_settings}
        return S3Backend(self.url, self.profile.config.timeout, options)


class SftpStore(StoreEndpoint):
    usage = Usage("sftp://[user@]host/path", "a store over SFTP")

    @classmethod
    def normal_url(cls, url: str) -> str:
        url = super().normal_url(url)
        Address.parse(url)
        return url

    def open_backend(self) -> Backend:
        from ccsync.files.connect import connect_sftp
        from ccsync.store.folder_backend import FolderBackend

        address = Address.parse(self.url)
        if not address.path:
            raise CcsyncError(f"{self.url} names no folder", "Write sftp://host/absolute/path or sftp://host/~/path.")
        files = connect_sftp(address, self.profile.config.timeout)
        return FolderBackend(files, files.native(address.path), self.cache)


class RcloneStore(StoreEndpoint):
    usage = Usage("rclone:REMOTE:PATH", "a store behind rclone")
    poll_seconds = _SPARINGLY

    @classmethod
    def normal_url(cls, url: str) -> str:
        found = re.fullmatch(r"rclone:(?://)?(\w[\w.+@ -]*):([^\0]*[^\0/])/*", url)
        if found is None:
            hint = "Write rclone:REMOTE:PATH, with a name from `rclone listremotes`, such as rclone:drive:ccsync."
            raise UsageError(f"{url} names no folder of an rclone remote", hint)
        return f"rclone:{found[1]}:{found[2]}"

    def open_backend(self) -> Backend:
        from ccsync.store.rclone_backend import RcloneBackend

        return RcloneBackend(self.url.removeprefix("rclone:"), self.profile.config.timeout, self.cache)


class FsspecStore(StoreEndpoint):
    """Stands for every scheme that is not in the table."""

    poll_seconds = _SPARINGLY

    def open_backend(self) -> Backend:
        from ccsync.store.fsspec_backend import FsspecBackend

        return FsspecBackend(self.url)
