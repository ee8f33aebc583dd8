import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import httpx
import pytest
from starlette.responses import Response

from shardline.orchestration.busy import retrying_while_busy

NEVER = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}


def test_runs_that_are_started_while_the_database_is_busy_are_each_made_once(up, pipeline):
    pipeline.write(schedule={"cron": "0 0 29 2 *"})
    start = f"deployments/{up.wait_until(pipeline.deployment)['id']}/create_flow_run"
    names = [f"busy-{n}" for n in range(4)]
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(up.database, 60)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        started = [pool.submit(up.post, start, name=name, state=NEVER) for name in names]
        assert not wait(started, timeout=1).done
    assert [run.result()["name"] for run in started] == names
    made = up.list("flow_runs", flow_runs={"name": {"any_": names}})
    assert sorted(run["name"] for run in made) == names


def post(app, patience, *parts):
    async def body():
        for part in parts:
            yield part

    async def send():
        transport = httpx.ASGITransport(retrying_while_busy(app, patience))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://127.0.0.1/", content=body())

    return asyncio.run(send())


def test_a_later_try_reads_the_whole_request_however_much_an_earlier_one_read():
    reads = iter([1, 0, 2, 3])

    async def app(scope, receive, send):
        body = b"".join([(await receive())["body"] for _ in range(next(reads))])
        await Response(body, 200 if len(body) == 3 else 503)(scope, receive, send)

    answer = post(app, 60, b"a", b"b", b"c")
    assert (answer.status_code, answer.text) == (200, "abc")


def test_a_server_that_stays_busy_says_so_in_the_end():
    answer = post(Response("busy", 503), 0.05)
    assert (answer.status_code, answer.text) == (503, "busy")


def test_another_failure_is_not_tried_again():
    tries = []

    async def app(scope, receive, send):
        tries.append(scope["path"])
        await Response(status_code=500)(scope, receive, send)
        raise KeyError("a bug")

    with pytest.raises(KeyError, match="a bug"):
        post(app, 60)
    assert tries == ["/"]
