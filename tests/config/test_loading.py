import pytest

from shardline import ConfigError
from shardline.config import find_root, load_config, parse_overrides

BASE = "name: p\nsource: {splits: {train: a.csv}}\n"
STAGE = BASE + "stages:\n  - {name: t, map: 'm:f', %s}\n"


def load(tmp_path, text, overrides=None):
    path = tmp_path / "c.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path, overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "stagse: []", "unknown key stagse. Did you mean stages?"),
        (STAGE % "batchsize: 3", "unknown key stages.t.batchsize. Did you mean batch_size?"),
        (STAGE % "batch_size: 0", "stages.t.batch_size: Input should be greater than 0"),
        (STAGE % "uses: [v]", "'v' is not an earlier fit stage"),
        (STAGE % "splits: [test]", "needs a split named 'test'"),
        (STAGE % "fit: 'm:g'", "exactly one of the keys"),
        (STAGE % "args: {a: 1}, files: {a: x}", "'a' is given twice"),
        (STAGE % "args: {names: {1: a}}", "the key 1 under stages must be text"),
        (BASE + "schedule: {cron: '* * *'}", "it needs five fields"),
        (BASE + "schedule: {interval: 5m, timezone: CEST}", "not a time zone"),
        (BASE + "schedule: {timezone: UTC}", "either `cron` or `interval`"),
        (STAGE % "args: {day: 2024-01-05}", "Put it in quotes"),
        (BASE + "stages: [{name: source, map: 'm:f'}]", "the name 'source' is taken"),
        (BASE + "stages: [{name: t, map: m.f}]", "write it as module:name"),
        (BASE + "train: {model: 'm:f', workers: 3}", "multiple of train.workers"),
        (BASE + "name: q", "line 3 is not valid YAML: found duplicate key"),
        (BASE + "store: s3://me:hunter2@bucket/x", "holds a password"),
        (BASE.replace("p", "../p", 1), "use up to 64 letters"),
        (BASE + "feed: &a {x: *a}", "nests over 32 deep"),
        (BASE + "[[1]]: 2", "not valid YAML"),
        (BASE.replace("splits", "train"), "source.train. The keys there are columns, cuts"),
        (BASE + "stages: [{name: t, fit: 'm:F', remove_columns: a}]", "t.remove_columns. The keys"),
        (BASE.replace("a.csv", "{generator: 'm:f', arg: 1}"), "source.splits.train.arg. Did you"),
        (BASE + "train: {model: 'm:f', learning_rate: 0}", "train.learning_rate: Input should"),
        (BASE + "stages: [{map: 'm:f'}]", "stages.0.name is required"),
        (BASE + "stages: {name: t}", "stages: write a list"),
        (BASE + "schedule: 0 3 * * *", "schedule: write a mapping here. Its keys are cron, flow"),
        (BASE + "schedule: {interval: 1 min}", "schedule.interval: give seconds, or a time"),
        (BASE + "store: *.csv", "starts with * in quotes"),
        (BASE + "feed:\n\tseed: 1", "Indent with spaces"),
        (BASE + "feed:\n  seed: 1\n masks: true", "Check its indentation"),
        ("name: p", "source is required"),
        ("", "must be a YAML mapping"),
    ],
)
def test_a_bad_config_gets_a_message_that_says_where(tmp_path, text, message):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text)
    assert message in str(caught.value)
    assert "c.yaml" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_values_mean_what_they_look_like(tmp_path):
    config = load(tmp_path, STAGE % "args: {rate: 1e-3, country: no}")
    assert config.stages[0].args == {"rate": 0.001, "country": "no"}


def test_a_list_of_one_name_needs_no_brackets(tmp_path):
    short = load(tmp_path, BASE, {"export": "tfrecord", "source.columns": "a"})
    assert short == load(tmp_path, BASE, {"export": ["tfrecord"], "source.columns": ["a"]})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert load(tmp_path, BASE.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, BASE)


def test_overrides_reach_stages_by_name_and_make_missing_sections(tmp_path):
    texts = ["stages.t.args.n=16", "feed.seed=3", "source.splits.train=*.csv"]
    config = load(tmp_path, STAGE % "args: {n: 32, k: 1}", parse_overrides(texts))
    assert config.stages[0].args == {"n": 16, "k": 1}
    assert config.feed.seed == 3
    assert config.source.splits == {"train": ("*.csv",)}


def test_an_override_changes_one_place_though_yaml_shares_it(tmp_path):
    text = STAGE % "args: &shared {n: 1}" + "  - {name: u, map: 'm:f', args: *shared}"
    config = load(tmp_path, text, {"stages.t.args.n": 2})
    assert [stage.args["n"] for stage in config.stages] == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs", "key=value"),
        ("stages.x.seed=1", "names: t"),
        ("train.args.api_key=k", "secret"),
        ("stages.t.args={db: [{password: p}]}", "secret"),
    ],
)
def test_a_bad_override_is_refused(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, STAGE % "", parse_overrides([text]))


def test_overrides_from_python_are_a_dict(tmp_path):
    with pytest.raises(ConfigError, match="as a dict"):
        load(tmp_path, BASE, ["feed.seed=1"])


def test_the_root_is_the_nearest_folder_with_flows(tmp_path):
    (tmp_path / "a/b/c").mkdir(parents=True)
    assert find_root(tmp_path / "a/b/c/x.yaml") == tmp_path / "a/b/c"
    (tmp_path / "flows").mkdir()
    (tmp_path / "a/flows").mkdir()
    assert find_root(tmp_path / "a/b/c/x.yaml") == tmp_path / "a"
