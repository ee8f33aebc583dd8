"""A real S3 server, SeaweedFS, on 127.0.0.1 alone and with random credentials."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.waiting import wait_until

BUCKET = "shardline-tests"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


class S3Server:
    """`environment` is what a client needs, and `fs` is an s3fs for the test's own use."""

    bucket = BUCKET

    def __init__(self, weed, folder):
        import s3fs

        self._weed, self._folder = weed, folder
        self._ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.port = self._ports["s3.port"]
        key, secret = secrets.token_hex(10), secrets.token_hex(20)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        self.fs = s3fs.S3FileSystem(
            key=key,
            secret=secret,
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            client_kwargs={"region_name": "us-east-1"},
            config_kwargs={"retries": {"total_max_attempts": 1}},
            use_listings_cache=False,
        )

    def prefix(self):
        """A URI with nothing below it."""
        return f"s3://{self.bucket}/{uuid.uuid4().hex}"

    @contextmanager
    def running(self):
        """In its first 15 seconds, the server can keep a write waiting."""
        options = {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.raftHashicorp": "true",  # elects itself sooner
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "identities.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        command = [self._weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        with (
            (self._folder / "weed.log").open("w") as log,
            subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log) as process,
        ):
            try:
                wait_until(self._takes_writes, alive=process, every=0.2)
                yield self
            finally:
                process.kill()
                for port in self._ports.values():  # its sockets, whose place is fixed
                    for file in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        file.unlink()

    def _takes_writes(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            if not self.fs.exists(self.bucket):
                self.fs.mkdir(self.bucket)
            self.fs.pipe_file(f"{self.bucket}/ready", bytes(4096))
            return True
        return False


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    weed = shutil.which("weed")
    if weed is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("SeaweedFS's `weed` is not on PATH")
    with S3Server(weed, tmp_path_factory.mktemp("seaweedfs")).running() as server:
        yield server


@pytest.fixture
def s3_prefix(s3, monkeypatch, tmp_path_factory):
    """A fresh prefix, with the server's environment set and an empty cache of blobs."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path_factory.mktemp("blobs")))
    return s3.prefix()
