"""A run's name, log and Pause button, in Chromium."""

import json
import os
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.projects import jsonl
from tests.released.make import ARCHIVE

STEPS = """
    import logging, os, time

    def noisy(batch, api_key):
        for number in range(1000):
            print("line", number)
        logging.getLogger("mine").warning("keys %s and %s", api_key, os.environ["DB_PASSWORD"])
        raise KeyError("no such " + "thing")

    def held(batch, calls, hold):
        with open(calls, "a") as file:
            print(batch["v"][0], file=file)
        while batch["v"] == [1] and os.path.exists(hold):
            time.sleep(0.1)
        return {}
"""


def configure(up, name, stage, splits=("train",), **settings):
    config = {
        "name": name,
        "store": f"{name}/store",
        "source": {"splits": {split: f"{name}/{split}*.jsonl" for split in splits}},
        "stages": [{"name": "first", **stage}, {"name": "later", "where": "v > 0"}],
    }
    rows = {f"{name}/{s}{v}.jsonl": jsonl([{"v": v, "s": s}]) for s in splits for v in (0, 1)}
    up.project.write({"log_steps.py": STEPS, **rows})
    up.project.write({f"configs/{name}.yaml": json.dumps(config | settings)})
    return up.project.root / f"configs/{name}.yaml"


def run_named(up, name):
    return next(iter(up.list("flow_runs", flow_runs={"name": {"any_": [name]}})), None)


def lines_of(up, run, endings=1):
    def read():
        return up.list("logs", logs={"flow_run_id": {"any_": [run["id"]]}})

    def is_ending(line):
        return not line["task_run_id"] and line["message"].startswith("Finished in state")

    up.wait_until(lambda: sum(map(is_ending, read())) >= endings)
    return read()


def open_log(page, run, last_words, picture):
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Logs")
    log = page.get_by_role("tabpanel")
    expect(log.get_by_text(last_words).first).to_be_visible()
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{picture}.png", full_page=True)
    return log


def submit(page):
    """By keyboard, as the form shifts while it loads."""
    with page.expect_response("**/create_flow_run") as sent:
        page.get_by_role("button", name="Submit").press("Enter")
    assert sent.value.ok, sent.value.text()


def press(page, action, confirm):
    page.reload()
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name=action).click()
    page.get_by_role("dialog").get_by_role("button", name=confirm).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.fixture
def released_flows(up):
    paths = ["flows/preprocess.py", "tasks/stages.py"]
    today = {path: (up.project.root / path).read_text() for path in paths}
    with tarfile.open(ARCHIVE) as archive:
        up.project.write({p: archive.extractfile(f"./{p}").read().decode() for p in paths})
    yield
    up.project.write(today)


def test_a_failure_stands_once_after_what_the_stage_printed(page, up, released_flows):
    stage = {"map": "log_steps:noisy", "args": {"api_key": "sk-in-the-config"}}
    config = configure(up, "noisy", stage, splits=("train", "test"))
    up.project.cli("preprocess", config, env={"DB_PASSWORD": "in-the-shell"}, status=1)
    run = run_named(up, "noisy")
    lines = lines_of(up, run)
    text = "\n".join(line["message"] for line in lines)
    print(text)

    assert text.count("no such thing") == text.count("Traceback") == 1
    assert text.index("line 999\nWARNING mine: keys *** and ***") < text.index("Traceback")
    assert "951 earlier lines\nline 951\n" in text
    assert "NoneType" not in text
    assert all("log_steps.py" in line for line in text.splitlines() if 'File "' in line)
    steps = {f"{stage} ({split})" for stage in ("source", "first") for split in ("train", "test")}
    assert {line["message"].split(": ")[0] for line in lines if line["task_run_id"]} <= steps
    assert "source (test): Started." in text

    log = open_log(page, run, "source (test): Started.", "failure")
    expect(log.get_by_text("WARNING mine: keys *** and ***")).to_have_count(1)


def test_a_run_keeps_its_typed_name_and_pauses_in_mid_stage(page, up, tmp_path):
    calls, hold = tmp_path / "calls", tmp_path / "hold"
    calls.touch(), hold.touch()
    stage = {"map": "log_steps:held", "args": {"calls": str(calls), "hold": str(hold)}}
    config = configure(up, "paused", stage, schedule={"cron": "0 0 29 2 *", "flow": "preprocess"})
    try:
        named = {"name": {"any_": ["paused"]}}
        [deployment] = up.wait_until(lambda: up.list("deployments", deployments=named))
        page.goto(f"/v2/deployments/deployment/{deployment['id']}/run")
        page.locator("input[name=name]").fill("second-try")
        submit(page)
        run = up.wait_until(lambda: run_named(up, "second-try"))
        page.goto(f"/v2/runs/flow-run/{run['id']}")
        up.wait_until(lambda: sorted(calls.read_text().split()) == ["0", "1"])

        press(page, "Pause", "Pause")
        text = "\n".join(line["message"] for line in lines_of(up, run))
        print(text)
        assert run_named(up, "second-try")["state_name"] == "Suspended"
        assert "first (train): Stopped." in text

        hold.unlink()
        press(page, "Resume", "Resume")
        lines = lines_of(up, run, endings=2)
    finally:
        hold.unlink(missing_ok=True)
        config.unlink()
    assert run_named(up, "second-try")["state_type"] == "COMPLETED"
    assert sorted(calls.read_text().split()) == ["0", "1", "1"]
    assert not [line["message"] for line in lines if line["level"] >= 40]
    open_log(page, run, "source (train): Cached.", "paused")
