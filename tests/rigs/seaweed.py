"""A real S3 server on loopback: SeaweedFS."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.rigs.ports import LOOPBACK, free_ports, is_listening, running_server

REGION = "us-east-1"
SERVICES = ("master", "volume", "filer", "s3")


@dataclass(frozen=True)
class S3Server:
    port: int
    access_key: str = "dummy-access-key"
    secret_key: str = "dummy-secret-key"
    bucket: str = "sessions"  # Exists, and is empty, once the server has started.

    @property
    def endpoint_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point an AWS client at this server and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint_url,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self) -> Any:
        nowhere = (None, None, "", None)  # Keeps botocore out of the user's ~/.aws.
        session = botocore.session.Session({"config_file": nowhere, "credentials_file": nowhere})
        return session.create_client(
            "s3",
            region_name=REGION,
            endpoint_url=self.endpoint_url,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=Config(proxies={}, request_checksum_calculation="when_required"),
        )


@contextmanager
def seaweed(scratch: Path) -> Iterator[S3Server]:
    weed = shutil.which("weed")
    if weed is None:
        raise RuntimeError("weed was not found on PATH: install seaweedfs from conda-forge")
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="seaweed-", dir=scratch.resolve()))

    # Left alone, each service takes its own port plus 10,000 for gRPC, which may be in use or out of range.
    port_options = [f"{service}.{kind}" for service in SERVICES for kind in ("port", "port.grpc")]
    ports = dict(zip(port_options, free_ports(len(port_options)), strict=True))
    server = S3Server(ports["s3.port"])
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": server.access_key, "secretKey": server.secret_key}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        weed,
        "server",
        f"-dir={folder}",
        f"-ip={LOOPBACK}",
        f"-ip.bind={LOOPBACK}",  # Without both, it leaves loopback.
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=256",
        "-s3",
        "-s3.port.iceberg=0",
        f"-s3.config={folder / 's3.json'}",
        *(f"-{option}={port}" for option, port in ports.items()),
    ]
    try:
        with running_server(command, folder, lambda: is_listening(server.port) and _takes_writes(server)):
            yield server
    finally:
        # It keeps a Unix socket for each port in /tmp, wherever its data is.
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink(missing_ok=True)


def _takes_writes(server: S3Server) -> bool:
    """The S3 port opens before the volume server has joined, so only a stored object shows that it is ready."""
    client = server.client()
    try:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=server.bucket)
        client.put_object(Bucket=server.bucket, Key="ready", Body=bytes(4096))
        client.delete_object(Bucket=server.bucket, Key="ready")
    except (BotoCoreError, ClientError):
        return False
    return True
