from collections import Counter, defaultdict

import numpy as np
import pytest

from shardline import DataError
from shardline.formats.values import decode_value, encode_value


def test_fitted_values_come_back_as_they_went_in():
    value = {"z": {1: "a", (2, 3): b"\xff"}, "$": {"x", "y"}, "n": Counter("aab"), "e": 1e-12}
    back = decode_value(encode_value(value))
    assert back == value
    assert list(back) == list(value)
    array = decode_value(encode_value(np.eye(2, dtype=np.float32)))
    assert (array.dtype, array.tolist()) == (np.float32, [[1, 0], [0, 1]])
    with pytest.raises(DataError, match="the type object cannot be stored"):
        encode_value([object()])


def test_a_frozenset_may_be_a_key_or_lie_in_a_set():
    pair = frozenset("ab")
    value = [Counter([pair, pair]), {(1, pair): {"x"}}, {pair, frozenset([pair])}]
    assert decode_value(encode_value(value)) == value


def test_a_defaultdict_keeps_its_default():
    back = decode_value(encode_value({"ids": defaultdict(list, {1: ["a"]})}))["ids"]
    assert (back[1], back[2]) == (["a"], [])


def test_a_default_that_is_code_is_refused():
    with pytest.raises(DataError, match="defaultdict"):
        encode_value(defaultdict(lambda: 1))
