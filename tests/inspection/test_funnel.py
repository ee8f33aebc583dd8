import json

STEPS = """
def invert(batch):
    return {"w": [60 // v for v in batch["v"]]}
"""
HOSTILE = "[red]\x1b[2J"


def test_show_follows_the_rows_through_every_branch(project):
    project.data([{"v": v, HOSTILE: HOSTILE} for v in range(6)]).write({"steps.py": STEPS})
    del project.settings["source"]
    stages = [
        {"name": "some", "from": "b", "where": f"v > 3 or\n'{HOSTILE}' = ''"},
        {"name": "all", "concat": ["a", "some"]},
        {"name": "once", "dedup": {"key": ["v"]}},
        {"name": "invert", "map": "steps:invert", "max_bad_rows": 1},
        {"name": "cut", "holdout": {"where": "v = 5"}},
        {"name": "names", "fit": "shardline.transforms.text:LabelIds", "args": {"column": "v"}},
    ]
    sources = {name: {"splits": {"train": "in/*"}} for name in "ab"}
    project.configure(sources=sources, stages=stages, export=["tfrecord"]).materialize()
    printed = project.cli("show", project.config, "--split", "validation").stdout
    assert "\x1b" not in printed
    funnel = printed.partition("Funnel\n")[2].partition("\n\n")[0].replace(" (train)", "")
    assert [" ".join(line.split()) for line in funnel.splitlines()[1:]] == [
        "a 6",
        "b 6",
        r"some b 6 2 4 where v > 3 or '[red]\x1b[2J' = ''",
        "all a 6 8",
        "some 2",
        "once all 8 6 2 repeats the v of an earlier row",
        "invert once 6 5 1",
        "cut invert 5 1 the other rows are in another split",
    ]
    card = json.loads(project.cli("show", project.open().manifest_uri, "--json").stdout)
    assert card["funnel"][-2] == {
        "stage": "invert",
        "split": "train",
        "inputs": [{"stage": "once", "split": "train", "rows": 6}],
        "rows": 5,
        "rows_dropped": 0,
        "rows_set_aside": 1,
        "reason": None,
    }
    assert card["histograms"]["columns"][HOSTILE] == {
        "by": "value",
        "bins": [{"low": HOSTILE, "high": HOSTILE, "rows": 4}],
        "nulls": 0,
    }
