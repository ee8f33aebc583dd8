"""The UI of the shared `shardline up`, in Chromium, and a pipeline in its project."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services import Scheduled

CHROMIUM = shutil.which("chromium")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def page(up):
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    assert CHROMIUM, "CI needs chromium on PATH"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(
            base_url=up.api.removesuffix("/api"), viewport={"width": 1440, "height": 1150}
        )
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@pytest.fixture
def pipeline(up, request):
    scheduled = Scheduled(up, request.node.name[5:40])
    yield scheduled
    scheduled.hold.unlink(missing_ok=True)
    scheduled.config.unlink(missing_ok=True)
    up.wait_until(lambda: not scheduled.deployment())
