"""How many requests a plan and a run of 10,000 shards send to S3, here SeaweedFS on loopback.

The store is built in a folder and copied. A plan of that folder looks at each record and blob, as
one of a bucket would without an index, so its reads give the count to compare with.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import shardline
from benchmarks.results import Figure
from benchmarks.scale import UPPER, project
from shardline.engine.report import Report
from shardline.store.backends.files import LocalFiles
from shardline.store.backends.s3_client import S3Client
from tests.s3 import S3Server

FILES, SHARDS_A_FILE = 1000, 10
UPLOADERS = 4
LISTING = "list_objects_v2"


def measure() -> Iterator[Figure]:
    source = {"splits": {"train": "in/*.jsonl"}, "shard_rows": 1}
    with project(source, [UPPER], cluster="inline") as config, s3_server() as server:
        write_files(config, FILES, "first")
        shardline.materialize(config)
        there = {"store": server.prefix()}
        copy(config.with_name(".shardline"), server, there["store"])
        shardline.materialize(config, there)  # it finds nothing to do, and writes the indexes

        run, plan = (partial(f, config, there) for f in (shardline.materialize, shardline.plan))
        yield from counted("a run, no file changed", run)
        for changed, files in ((0, "no file"), (1, "1 file"), (100, "100 files")):
            write_files(config, changed, "second")
            work = f"`plan`, {files} changed"
            plain, expected = without_index(config)
            report = yield from counted(work, plan)
            if outline(report) != outline(expected):
                raise AssertionError(f"{work}: the bucket gives another plan than the folder")
            yield Figure(f"{work}: without an index", plain, "requests")
        write_files(config, 100, "first")
        write_files(config, 1, "second")
        yield from counted("a run, 1 file changed", run)


def write_files(config: Path, count: int, word: str) -> None:
    """Every row is a shard of its own, and `word` is in the last row of each file."""
    (folder := config.with_name("in")).mkdir(exist_ok=True)
    for file in range(count):
        texts = [*(f"row {row}" for row in range(SHARDS_A_FILE - 1)), word]
        rows = (f'{{"text": "{text} of file {file}"}}\n' for text in texts)
        (folder / f"{file:04}.jsonl").write_text("".join(rows))


def outline(report: Report) -> list[tuple[object, ...]]:
    return [(s.lineage, s.status, s.shards_run, s.shards_reused) for s in report.stages]


def counted(work: str, job: Callable[[], Report]) -> Generator[Figure, None, Report]:
    """The job's requests, as from a machine that has nothing cached. It returns the report."""
    sent, call = Counter[str](), S3Client._call

    async def counting(client: S3Client, method: str, **parameters: object) -> object:
        sent[method] += 1
        return await call(client, method, **parameters)

    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, SHARDLINE_CACHE_DIR=cache),
        patch.object(S3Client, "_call", counting),
    ):
        began = time.perf_counter()
        report = job()
        spent = time.perf_counter() - began
    yield Figure(f"{work}: all but listings", sent.total() - sent[LISTING], "requests")
    yield Figure(f"{work}: pages of listings", sent[LISTING], "requests")
    yield Figure(f"{work}: time", spent, "s")
    return report


def without_index(config: Path) -> tuple[int, Report]:
    """How many files a plan of the folder reads or asks the size of, and the plan."""
    with (
        patch.object(LocalFiles, "_read", autospec=True, side_effect=LocalFiles._read) as gets,
        patch.object(LocalFiles, "_size", autospec=True, side_effect=LocalFiles._size) as heads,
    ):
        report = shardline.plan(config)
    return gets.call_count + heads.call_count, report


@contextmanager
def s3_server() -> Iterator[S3Server]:
    if (weed := shutil.which("weed")) is None:
        sys.exit("SeaweedFS's `weed` is not on PATH. See docs/benchmarks.md.")
    with (
        tempfile.TemporaryDirectory() as folder,
        S3Server(weed, Path(folder)).running() as server,
        patch.dict(os.environ, server.environment),
    ):
        yield server


def copy(folder: Path, server: S3Server, uri: str) -> None:
    """With bare signed requests, which cost a fraction of what an S3 library's do."""
    keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    signer = S3SigV4Auth(keys, "s3", os.environ["AWS_DEFAULT_REGION"])
    files = [path for path in folder.rglob("*") if path.is_file()]

    def upload(some: list[Path]) -> None:
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            for file in some:
                path = f"{uri.removeprefix('s3:/')}/{file.relative_to(folder)}"
                url = os.environ["AWS_ENDPOINT_URL"] + path
                signer.add_auth(request := AWSRequest("PUT", url, data=file.read_bytes()))
                connection.request("PUT", path, request.data, dict(request.headers))
                if (reply := connection.getresponse()).read() or reply.status != 200:
                    server.fs.put_file(file, path)  # it tries again

    with ThreadPoolExecutor(UPLOADERS) as threads:
        list(threads.map(upload, (files[start::UPLOADERS] for start in range(UPLOADERS))))
