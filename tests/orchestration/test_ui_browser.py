"""Real runs in Prefect's UI, in Chromium. Set SCREENSHOTS to a folder to keep what it saw."""

import io
import json
import os
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.projects import jsonl

MARKUP = "a | b \\| `c` <img src=x> [d](http://e.test) www.f.test\n# g"


def last_run(up, name):
    return up.list("flow_runs", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_DESC")[0]


def open_artifact(page, run, key):
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Artifacts")
    page.get_by_role("heading", name=key, exact=True).click()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(3000)  # the graph is animated
        page.screenshot(path=Path(folder) / f"{name}.png")


@pytest.fixture(scope="module")
def quickstart(up):
    """A run after an edit to `tokenize`, so that the stages before it are cached."""
    config = ["configs/quickstart.yaml", "--set", "store=browser-store"]
    up.project.cli("preprocess", *config, "--set", "stages.tokenize.args.max_length=4")
    up.project.cli("run", *config)
    run = last_run(up, "quickstart")
    done = {
        "flow_runs": {"id": {"any_": [run["id"]]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
    }
    up.wait_until(lambda: len(up.list("task_runs", **done)) == 11)
    return run


def test_skipped_stages_show_as_cached(page, quickstart):
    page.goto(f"/v2/runs/flow-run/{quickstart['id']}?tab=TaskRuns")
    tasks = page.get_by_role("tabpanel")
    expect(tasks.get_by_text("quickstart: clean (train)")).to_be_visible()
    keep(page, "tasks")
    expect(tasks.get_by_text("Cached", exact=True)).to_have_count(6)


def test_the_graph_has_the_dependencies_through_cached_tasks(up, quickstart):
    graph = httpx.get(f"{up.api}/flow_runs/{quickstart['id']}/graph-v2").json()
    names = {id_: node["label"].removeprefix("quickstart: ") for id_, node in graph["nodes"]}
    parents = {names[i]: {names[p["id"]] for p in node["parents"]} for i, node in graph["nodes"]}
    assert parents["clean (train)"] == {"source (train)"}
    assert parents["tokenize (validation)"] == {
        "clean (validation)",
        "labels (train)",
        "vocabulary (train)",
    }
    assert parents["train"] == {"tokenize (train)", "tokenize (validation)"}


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("steps", "max_length 4 → 32"),
        ("dataset-validation", "input_ids"),
        ("waiting", "rows a second"),
    ],
)
def test_an_artifact_opens_from_its_run(page, quickstart, key, text):
    open_artifact(page, quickstart, f"quickstart-{key}")
    expect(page.get_by_role("tabpanel").get_by_text(text).first).to_be_visible()
    keep(page, key)


def test_the_cards_and_curves_come_first_and_no_finished_bar_is_left(page, quickstart):
    page.goto(f"/v2/runs/flow-run/{quickstart['id']}?tab=Artifacts")
    headings = page.get_by_role("tabpanel").get_by_role("heading")
    expect(headings).to_have_count(5)
    keys = [text.removeprefix("quickstart-") for text in headings.all_inner_texts()]
    assert set(keys[:3]) == {"dataset-train", "dataset-validation", "curves"}


def test_the_picture_of_the_curves_loads(page, quickstart):
    open_artifact(page, quickstart, "quickstart-curves")
    picture = page.get_by_role("img", name="Training curves")
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300
    keep(page, "curves")


def test_trainings_notes_are_in_the_log(up, quickstart):
    lines = up.list("logs", logs={"flow_run_id": {"any_": [quickstart["id"]]}})
    assert any(line["message"].startswith("train: Epoch 3: ") for line in lines)


def test_users_text_stays_text(page, up):
    config = {
        "name": "markup",
        "cluster": "inline",
        "source": {"splits": {"train": "markup.jsonl"}},
    }
    up.project.write({"markup.jsonl": jsonl([{MARKUP: MARKUP}]), "markup.yaml": json.dumps(config)})
    up.project.cli("preprocess", "markup.yaml")
    open_artifact(page, last_run(up, "markup"), "markup-dataset-train")
    card = page.get_by_test_id("markdown-display")
    expect(card.get_by_role("table").last.get_by_role("cell")).to_have_text([json.dumps(MARKUP)])
    expect(card.locator("a, img, h1")).to_have_count(0)
    keep(page, "markup")


def test_a_card_of_pictures_and_many_columns_fits_the_page(page, up):
    Image.new("RGB", (200, 100), "red").save(file := io.BytesIO(), "JPEG")
    wide = {f"column_{n}": ["Some words, as a person might write them. " * 4] for n in range(6)}
    persian = "می\u200cروم 👩\u200d💻"
    columns = {"image": [file.getvalue()], "url": ["http://e.test/" + "w" * 99], "say": [persian]}
    pq.write_table(pa.table(columns | wide), up.project.root / "wide.parquet")
    config = {"name": "wide", "cluster": "inline", "source": {"splits": {"train": "wide.parquet"}}}
    up.project.write({"wide.yaml": json.dumps(config)}).cli("preprocess", "wide.yaml")

    open_artifact(page, last_run(up, "wide"), "wide-dataset-train")
    card = page.get_by_test_id("markdown-display")
    picture = card.get_by_role("img", name="thumbnail")
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 96
    expect(card.get_by_role("table").last).to_contain_text(persian)
    keep(page, "wide")
    assert card.evaluate("card => card.scrollWidth <= card.parentElement.clientWidth")
