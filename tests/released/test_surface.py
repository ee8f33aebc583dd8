"""The names, parameters, config keys and flags of the release. Add to them, and never take away."""

import inspect
import sys
from functools import reduce
from importlib import import_module
from operator import attrgetter

import pytest

import shardline
from shardline.cli import app
from shardline.pipeline import Pipeline

PADDING = "columns=None, pad_value=0, pad_to_multiple=1, masks=False"
NAMES = {
    "shardline": [
        *("ConfigError", "DataError", "ShardlineError", "StageError", "StaleError"),
        "materialize(config, overrides=None, force=(), *, train=False)",
        "open_dataset(config, split='train', stage=None, overrides=None)",
        "plan(config, overrides=None, force=())",
        "read_tfrecord(file, name, features=None)",
        "write_tfrecord(table, path, *, round_floats=False)",
        "Dataset(store, manifest)",
        "Dataset.open(manifest_uri)",
        *("Dataset.manifest_uri", "Dataset.digest", "Dataset.schema", "Dataset.features"),
        "Dataset.__len__(self)",
        "Dataset.files(self, format='arrow')",
        "Dataset.to_arrow(self)",
        "Dataset.to_huggingface(self)",
        "Dataset.set_aside(self)",
        "Dataset.feed(self, batch_size=128, **options)",
        "Dataset.tfrecord_feed(self, batch_size=128, **options)",
        "Feed(shards, *, batch_size=128, shuffle=True, seed=0, drop_remainder=True, window=None, "
        f"shards_at_once=None, bucket_by=None, rank=None, world_size=None, {PADDING}, "
        "collate=None, augment=None, augment_tf=None, prefetch=None)",
        *("Feed.steps", "Feed.rank", "Feed.world_size", "Feed.timing"),
        *("Feed.__len__(self)", "Feed.__iter__(self)"),
        "Feed.epoch(self, epoch=0, start_step=0)",
        "Feed.repeat(self, steps, start=0)",
        "Feed.resume(self, state)",
        "Feed.position(self, state)",
        "Feed.to_tf(self, epoch=0, start_step=0, *, steps=None, inputs=None, label=None, "
        "device=None)",
        "Feed.to_torch(self, epoch=0, start_step=0, *, steps=None, device='cpu')",
    ],
    "shardline.feed": ["Batch", "Batches", "Feed", "Shards", "Timing"],
    "shardline.pipeline": [
        *("Goal", "Outcome", "materialize", "open_dataset", "plan"),
        "Pipeline(config, overrides=None, force=())",
        "Pipeline.steps_for(self, goal)",
        "Progress(step, done, total, note='')",
        "Report(stages, train=None)",
        *("Report.is_cached", "Report.to_json(self)", "Report.from_json(fields)"),
        *("Run.build(self, step)", "Run.outcomes", "Run.stop(self)", "Run.report(self)"),
        "Step(name, split, stage, inputs=(), uses=())",
        *("Step.parents", "Step.gives_rows"),
        "open_run(pipeline, steps)",
        "plan_steps(pipeline, steps)",
        "watching(watcher)",
    ],
    "shardline.orchestration.steps": [
        "build_step(run, step)",
        "flow_run(goal, config, overrides, force)",
        "plain_errors(function)",
        "run_name()",
        "submit_steps(run, stage, train=None)",
    ],
    "shardline.formats.tfrecord": [
        "VERSION",
        "describe(schema)",
        "encode(table, *, round_floats=False)",
        "read_tfrecord(file, name, features=None)",
        "write_tfrecord(table, path, *, round_floats=False)",
    ],
}
TFRECORD_FEED = [
    "__init__(files, *, batch_size=128, shuffle=True, seed=0, rank=None, world_size=None, "
    f"{PADDING}, window=None, augment_tf=None)",
    "__len__()",
    "to_tf(epoch=0, start_step=0, *, inputs=None, label=None, device=None)",
    "steps",
]
SESSION = [
    *("rank", "world_size", "epochs", "batch_size", "data", "resume", "history"),
    *("steps_per_epoch", "total_steps"),
    "feed(split='train', **options)",
    "progress(epoch, step, note='')",
    "report(metrics, timing=None)",
    "checkpoint(write, epoch, step=0, *, suffix='', final=False)",
]

CALL = "args files uses version cache"
BATCHED = f"{CALL} name batch_size batch_format seed cpus gpus memory retries"
KEYS = {
    "config": "name store cluster source stages export feed train schedule",
    "config.source": "splits format types columns delimiter quotes encoding skip_rows names "
    "row_per features shard_rows",
    "config.source.splits['made'][0]": f"{CALL} generator",
    "config.source.splits['hub'][0]": "huggingface config split revision",
    "config.stages[0]": f"{BATCHED} map batched remove_columns splits max_bad_rows",
    "config.stages[1]": "name holdout",
    "config.stages[1].holdout": "key fraction of into seed",
    "config.stages[2]": f"{BATCHED} fit split",
    "config.export[0]": "format round_floats",
    "config.feed": "format batch_size shuffle seed columns window shards_at_once bucket_by "
    "pad_value pad_to_multiple masks prefetch collate augment augment_tf",
    "config.feed.augment": f"{CALL} function",
    "config.train": f"{CALL} model function label inputs epochs steps learning_rate "
    "early_stopping precision workers cpus device restarts checkpoint_every",
    "config.train.learning_rate": "schedule args",
    "config.train.early_stopping": "monitor mode patience min_delta restore_best",
    "config.schedule": "cron interval timezone flow",
}
EVERY_SECTION = {
    "source": {
        "splits": {"train": "a.csv", "made": {"generator": "s:g"}, "hub": {"huggingface": "a/b"}}
    },
    "stages": [
        {"name": "m", "map": "s:m"},
        {"name": "h", "holdout": {"key": "id", "fraction": 0.1}},
        {"name": "f", "fit": "s:F"},
    ],
    "export": ["tfrecord"],
    "feed": {"augment": "s:a"},
    "train": {"model": "s:b", "learning_rate": {"schedule": "CosineDecay"}, "early_stopping": {}},
    "schedule": {"cron": "0 3 * * *"},
}

COMMANDS = {
    "init": "",
    "plan": "--set --force --json",
    "preview": "--rows --stage --split --pdb --set --json",
    "run": "--set --force --json",
    "preprocess": "--set --force --json",
    "train": "--set --force --json",
    "show": "--stage --split --set --json",
    "profile": "--steps --set --json",
    "verify": "--repair --set --json",
    "gc": "--dry-run --keep --unfinished-days --set --json",
    "up": "--prefect-port --dashboard-port --cpus",
    "deploy": "",
    "submit": "--address --flow --set --force --json --detach",
    "job status": "--address --json",
    "job logs": "--address",
    "job stop": "--address --json",
}


def check(owner, entry):
    """`owner` has the entry's name, and takes every call that the entry's parameters allow."""
    name, bracket, parameters = entry.partition("(")
    value = attrgetter(name)(owner)
    if not bracket:
        return
    released = inspect.signature(eval(f"lambda {parameters[:-1]}: None")).parameters
    today = dict(inspect.signature(value).parameters)
    for place, old in enumerate(released.values()):
        assert old.name in today, entry
        assert old.default in (old.empty, today[old.name].default), entry
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert (list(today).index(old.name), today[old.name].kind) == (place, old.kind), entry
    added = (new for new in today.values() if new.name not in released)
    needed = (new for new in added if new.kind not in (new.VAR_KEYWORD, new.VAR_POSITIONAL))
    assert [new.name for new in needed if new.default is new.empty] == [], entry


@pytest.mark.parametrize("name", NAMES)
def test_a_module_keeps_its_names_and_their_parameters(name):
    module = import_module(name)
    for entry in NAMES[name]:
        check(module, entry)
    exported = {entry.partition("(")[0].partition(".")[0] for entry in NAMES[name]}
    assert exported <= set(getattr(module, "__all__", exported))


def test_every_name_that_the_package_lists_is_there():
    assert [name for name in shardline.__all__ if not hasattr(shardline, name)] == []


@pytest.mark.slow
def test_the_tfrecord_feed_keeps_its_surface(project):
    project.data([{"v": 1}]).configure(export=["tfrecord"]).materialize()
    feed = project.open().tfrecord_feed(1)
    for entry in TFRECORD_FEED:
        check(feed, entry)


def test_a_training_session_keeps_its_surface(project, monkeypatch):
    monkeypatch.setattr(sys, "sessions", sessions := [], raising=False)
    code = "import sys\ndef train(session): sys.sessions.append(session); return __file__"
    project.data([{"v": 1}]).write({"steps.py": code})
    project.configure(train={"function": "steps:train", "version": 1}, feed={"batch_size": 1})
    project.materialize(train=True)
    for entry in SESSION:
        check(sessions[0], entry)


@pytest.mark.parametrize("path", KEYS)
def test_a_section_of_the_config_keeps_its_keys(project, path):
    section = eval(path, {"config": Pipeline(project.configure(**EVERY_SECTION).config).config})
    assert set(KEYS[path].split()) <= set(type(section).model_fields)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_flags(command):
    found = reduce(lambda group, name: group[name], command.split(), app)
    flags = {name for argument in found.assemble_argument_collection() for name in argument.names}
    assert set(COMMANDS[command].split()) <= flags
