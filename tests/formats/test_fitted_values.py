from collections import defaultdict

import pytest

from shardline import DataError
from shardline.formats.values import decode_value, encode_value


def test_a_defaultdict_keeps_its_default():
    back = decode_value(encode_value({"ids": defaultdict(list, {1: ["a"]})}))["ids"]
    assert (back[1], back[2]) == (["a"], [])


def test_a_default_that_is_code_is_refused():
    with pytest.raises(DataError, match="defaultdict"):
        encode_value(defaultdict(lambda: 1))
