"""The stores that lie elsewhere: in S3, over SFTP, and wherever else fsspec reaches."""

from ccsync.endpoints.base import Usage
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.ssh import Address
from ccsync.store.backend import Backend


class S3Store(StoreEndpoint):
    usage = Usage("s3://bucket/prefix", "a store in S3")
    own_settings = ("profile", "endpoint", "region")

    @classmethod
    def normal_url(cls, url: str) -> str:
        url = super().normal_url(url)
        if url == "s3://":
            raise UsageError("s3:// names no bucket", "Write s3://BUCKET/PREFIX.")
        return url

    def open_backend(self) -> Backend:
        from ccsync.store.s3_backend import S3Backend  # s3fs alone takes half a second to load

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


class FsspecStore(StoreEndpoint):
    """Stands for every scheme that is not in the table."""

    def open_backend(self) -> Backend:
        from ccsync.store.fsspec_backend import FsspecBackend

        return FsspecBackend(self.url)
