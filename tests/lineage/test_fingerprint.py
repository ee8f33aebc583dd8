import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.errors import ConfigError
from shardline.lineage import Fingerprint

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3) | st.integers(), inner),
    max_leaves=6,
)


def settings(**mapping):
    return Fingerprint().with_settings(mapping)


@given(values)
def test_a_record_survives_a_writer_that_sorts_keys(value):
    fingerprint = settings(b=value, a=1).with_files({"vocabulary": "ab"})
    stored = Fingerprint.from_json(json.loads(json.dumps(fingerprint.to_json(), sort_keys=True)))
    assert stored.digest == fingerprint.digest
    assert stored.changes_since(fingerprint) == []


def test_settings_that_a_function_can_tell_apart_differ():
    distinct = [1, 1.0, True, "1", {"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 0}, {"1": 0}]
    assert len({settings(x=value).digest for value in distinct}) == len(distinct)
    assert settings(a=1, b=2).digest == settings(b=2, a=1).digest


@pytest.mark.parametrize(
    "make",
    [
        lambda text: {"args.api_key": text},
        lambda text: {"args.db": [{"password": text}]},
        lambda text: {"args.urls": [f"postgres://me:{text}@db/x"]},
        lambda text: {"args.weights": {f"postgres://me:{text}@db/x": 1}},
    ],
)
def test_a_secret_counts_but_is_not_stored(make):
    old, new = settings(**make("hunter2")), settings(**make("hunter3"))
    [reason] = new.changes_since(old)
    assert reason.endswith(" changed")
    assert "hunter" not in json.dumps(new.to_json())


def test_reasons_are_in_the_users_terms():
    old = Fingerprint({"t.py: clean": "a"}, {"numpy": "2.4.6"}, {"tokenizer": "a"})
    new = Fingerprint(
        {"t.py: clean": "b", "t.py: new": "c"}, {"numpy": "2.5.0"}, {"tokenizer": "b"}
    )
    old = old.with_settings({"args.max_length": 32})
    new = new.with_settings({"args.max_length": 16, "args.lower": True})
    assert new.changes_since(old) == [
        "t.py: clean changed",
        "lower added",
        "max_length 32 → 16",
        "file tokenizer changed",
        "numpy 2.4.6 → 2.5.0",
    ]


def test_a_setting_that_is_not_json_is_refused_by_name():
    with pytest.raises(ConfigError, match="since holds a set"):
        settings(since={1})
