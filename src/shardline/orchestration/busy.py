"""Keeps a click in Prefect's UI from being lost to a busy database.

SQLite fails a transaction at once if it reads and then writes while another one writes. Prefect's
API then answers 503, which means that the request is safe to send again. Its Python client does so,
and its UI does not. So the server tries such a request again by itself.
"""

import asyncio
import random
import time
from collections import deque
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATIENCE_SECONDS = 20  # well under the 60 after which Prefect's client gives up on an answer
PAUSE_SECONDS = 0.2


def retrying_while_busy(app: ASGIApp, patience: float = PATIENCE_SECONDS) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await app(scope, receive, send)
            return
        deadline = time.monotonic() + patience
        received: list[Message] = []
        while not await _answers(app, scope, _from_the_start(received, receive), send, deadline):
            await asyncio.sleep(random.uniform(0, PAUSE_SECONDS))

    return serve


def _from_the_start(received: list[Message], receive: Receive) -> Receive:
    """Gives what earlier tries read of the request, and then the rest."""
    again = deque(received)

    async def next_message() -> Message:
        if again:
            return again.popleft()
        received.append(await receive())
        return received[-1]

    return next_message


async def _answers(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, deadline: float
) -> bool:
    """One try. Until the deadline, a 503 is held back and counts as no answer."""
    busy = False

    async def send_unless_busy(message: Message) -> None:
        nonlocal busy
        if message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
            busy = time.monotonic() < deadline
        if not busy:
            await send(message)

    try:
        await app(dict(scope), receive, send_unless_busy)  # routing writes to the scope
    except Exception:  # the app raises the database's error again after it has answered
        if not busy:
            raise
    return not busy
