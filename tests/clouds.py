"""Emulators of Azure and Google Cloud Storage, on 127.0.0.1 alone."""

import base64
import hmac
import json
import os
import secrets
import shutil
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlencode

import httpx
import pytest

from tests.s3 import BUCKET, free_ports
from tests.waiting import wait_until

ACCOUNT = "tests"


@dataclass
class Emulator:
    """`environment` is what a client needs. `put(key, data)` writes without Shardline."""

    scheme: str
    environment: dict
    put: object
    port: int
    sas: str = ""


class Handler(BaseHTTPRequestHandler):
    """A server of the tests' own. `answer(body)` gives the status, the headers and the content."""

    protocol_version = "HTTP/1.1"  # which answers `Expect: 100-continue`

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.answer(body)
        self.send_response_only(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET  # noqa: N815

    def pass_on(self, client, port, body):
        url = f"http://127.0.0.1:{port}{self.path}"
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        reply = client.send(httpx.Request(self.command, url, headers=headers, content=body))
        hop_by_hop = ("connection", "transfer-encoding")
        headers = {name: value for name, value in reply.headers.items() if name not in hop_by_hop}
        return reply.status_code, headers, reply.content


@contextmanager
def serving(answer):
    """The URL of a server that calls `answer(request, body)`."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), type("Answering", (Handler,), {"answer": answer})) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="session")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="session")
def azure(tmp_path_factory, http):
    [port], key = free_ports(1), secrets.token_bytes(32)
    encoded, sas = base64.b64encode(key).decode(), _account_sas(key)
    endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"

    def put(key, data):
        url, kind = f"{endpoint}/{BUCKET}/{quote(key)}?{sas}", {"x-ms-blob-type": "BlockBlob"}
        http.put(url, content=data, headers=kind).raise_for_status()

    with _running(
        f"azurite-blob --blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --silent "
        "--disableTelemetry --skipApiVersionCheck",
        lambda: http.put(f"{endpoint}/{BUCKET}?restype=container&{sas}"),
        cwd=tmp_path_factory.mktemp("azurite"),
        env={**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{encoded}"},
    ):
        environment = {
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": encoded,
        }
        yield Emulator("az", environment, put, port, sas)


@pytest.fixture(scope="session")
def google(http):
    """fake-gcs-server takes no upload by the XML API, so a relay sends those by the JSON API."""
    [port] = free_ports(1)
    api = f"http://127.0.0.1:{port}"

    def put(key, data, generation=None):
        query = {"uploadType": "multipart"}  # the other kinds ignore conditions
        query |= {"ifGenerationMatch": generation} if generation else {}
        parts = {"about": json.dumps({"name": key}).encode(), "content": data}
        return http.post(f"{api}/upload/storage/v1/b/{BUCKET}/o", params=query, files=parts)

    def answer(request, body):
        if request.command != "PUT":
            return request.pass_on(http, port, body)
        key = unquote(request.path).removeprefix(f"/{BUCKET}/")
        reply = put(key, body, request.headers["x-goog-if-generation-match"])
        return reply.status_code, {"etag": reply.json().get("etag", "")}, b""

    with (
        serving(answer) as url,
        _running(
            f"fake-gcs-server -scheme http -host 127.0.0.1 -port {port} -backend memory "
            f"-public-host {url.removeprefix('http://')}",
            lambda: http.post(f"{api}/storage/v1/b", json={"name": BUCKET}),
        ),
    ):
        yield Emulator("gs", {"STORAGE_EMULATOR_HOST": url}, put, port)


@pytest.fixture
def use(monkeypatch, tmp_path_factory):
    """Sets an emulator's environment and an empty cache of blobs, and gives a fresh prefix."""

    def use(emulator):
        for name, value in emulator.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path_factory.mktemp("blobs")))
        return f"{emulator.scheme}://{BUCKET}/{uuid.uuid4().hex}"

    return use


@contextmanager
def _running(command, make_bucket, **options):
    program, *arguments = command.split()
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`{program}` is not on PATH")

    def has_bucket():
        with suppress(httpx.TransportError):
            return make_bucket().raise_for_status()
        return False

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *arguments], **quiet, **options) as process:
        try:
            wait_until(has_bucket, alive=process, every=0.2)
            yield
        finally:
            process.kill()


def _account_sas(key):
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01T00:00:00Z"}
    fields |= {"sip": "", "spr": "", "sv": "2021-08-06", "ses": ""}
    signed = "\n".join([ACCOUNT, *fields.values(), ""]).encode()
    fields["sig"] = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    return urlencode({name: value for name, value in fields.items() if value})
