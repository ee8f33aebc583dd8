"""What is sent to S3, and how often, as a mock on loopback sees it."""

import re
import time
from collections import Counter

import pytest

from shardline.errors import StoreError
from shardline.store.backends import requests, s3_client
from shardline.store.backends.bucket import Bucket
from tests.clouds import serving

pytestmark = pytest.mark.server
BUCKET = Bucket("mock")


def refusal(status, code):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(requests, "FIRST_PATIENCE_SECONDS", 0)


def test_a_new_process_waits_for_a_server_that_asks_it_to_slow_down(monkeypatch):
    answers = [*[refusal(503, "SlowDown")] * 3, (200, {}, b"here")]
    with serving(lambda *_: answers.pop(0)) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        assert BUCKET.read(["a"]) == [b"here"]


class Upload:
    """Takes parts. The first outlasts all patience, and the last fails `failures` times."""

    def __init__(self, failures):
        self.failures, self.tries, self.parts, self.end = failures, Counter(), {}, None

    def __call__(self, request, body):
        if request.path.endswith("?uploads"):
            return 200, {}, b"<Result><UploadId>1</UploadId></Result>"
        if request.command != "PUT":
            self.end = request.command
            return 200, {}, b"<Result/>"
        number = int(re.search(r"partNumber=(\d+)", request.path)[1])
        self.tries[number] += 1
        if number == 1:
            time.sleep(requests.PATIENCE_SECONDS * 1.1)
        if number == 3 and self.tries[number] <= self.failures:
            return refusal(500, "InternalError")
        self.parts[number] = body
        return 200, {"etag": f'"{number}"'}, b""

    def send(self, file, monkeypatch):
        file.write_bytes(b"aaaabbbbcc")
        monkeypatch.setattr(s3_client, "PART_BYTES", 4)
        monkeypatch.setattr(s3_client, "PARTS_AT_ONCE", 1)
        monkeypatch.setattr(requests, "PATIENCE_SECONDS", 0.3)
        with serving(lambda request, body: self(request, body)) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            BUCKET.upload(file, "a")


def test_a_late_part_has_its_own_patience_and_goes_again_alone(tmp_path, monkeypatch):
    (upload := Upload(failures=1)).send(tmp_path / "a", monkeypatch)
    assert upload.tries == {1: 1, 2: 1, 3: 2}
    assert (upload.parts, upload.end) == ({1: b"aaaa", 2: b"bbbb", 3: b"cc"}, "POST")


def test_an_upload_that_is_given_up_is_aborted(tmp_path, monkeypatch):
    with pytest.raises(StoreError, match=r"out of reach \(InternalError\)"):
        (upload := Upload(failures=1000)).send(tmp_path / "a", monkeypatch)
    assert upload.end == "DELETE"


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "us-west-2"),
        ({"AWS_REGION": "eu-west-3"}, "eu-west-3"),
        ({"AWS_REGION": "eu-west-3", "AWS_DEFAULT_REGION": "ap-south-1"}, "ap-south-1"),
    ],
)
def test_a_profile_gives_keys_endpoint_and_region_unless_a_variable_does(
    tmp_path, monkeypatch, variables, region
):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    config = tmp_path / "config"
    for name, value in {"AWS_CONFIG_FILE": str(config), "AWS_PROFILE": "p", **variables}.items():
        monkeypatch.setenv(name, value)
    with serving(lambda request, _: (200, {}, request.headers["Authorization"].encode())) as url:
        config.write_text(
            f"[profile p]\nregion = us-west-2\nendpoint_url = {url}\n"
            "aws_access_key_id = mine\naws_secret_access_key = test\n"
        )
        [signature] = BUCKET.read(["a"])
    assert re.search(rf"Credential=mine/\d+/{region}/s3/", signature.decode())
