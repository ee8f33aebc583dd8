from datetime import date
from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest

from shardline.transforms.tabular import Categories, Numbers, encode, features, impute, scale
from shardline.usercode.batches import as_batch
from shardline.warning import collecting, counting


def fitted(fit, *batches):
    return fit.finish(fit.merge([fit.partial(batch) for batch in batches]))


def rows(columns):
    return pa.table(columns).to_pydict()


def test_numbers_are_fitted_exactly_across_batches_and_past_gaps():
    values = 1e9 + np.random.default_rng(0).normal(size=30)
    batches = [None], [*values[:7], nan], [nan, None], values[7:]
    figures = fitted(Numbers("x"), *({"x": batch} for batch in batches))["x"]
    assert figures.pop("std") == pytest.approx(values.std(), rel=1e-6)
    assert figures.pop("mean") == pytest.approx(values.mean(), abs=1e-6)
    assert figures == {"count": 30, "missing": 4, "min": values.min(), "max": values.max()}


def test_gaps_are_filled_flagged_and_counted():
    batch = {"x": [1, None, 3], "y": [nan, 5.0, 5.5]}
    numbers = fitted(Numbers(["x", "y"]), batch)
    with counting() as counts:
        assert rows(impute(batch, numbers)) == {"x": [1, 2, 3], "y": [5.25, 5, 5.5]}
    assert counts == {"values imputed": 2}
    flagged = rows(impute(batch, numbers, value=0, flags=True))
    assert (flagged["x"], flagged["y_missing"]) == ([1, 0, 3], [True, False, False])


def test_scaling_keeps_gaps_and_only_shifts_a_constant_or_empty_column():
    with collecting() as warnings:
        seen = {"x": [1, None, 5], "same": [0.1] * 3, "empty": [None] * 3}
        numbers = fitted(Numbers(list(seen)), seen)
    assert [text.partition(" in ")[0] for text in warnings] == [
        "same has one value",
        "empty has no values",
    ]
    batch = {"x": [7, nan], "same": [0.1, 2.1], "empty": [4, None]}
    assert rows(scale(batch, numbers)) == {"x": [2, None], "same": [0, 2], "empty": [4, None]}
    assert rows(scale(batch, numbers, by="range"))["x"] == [1.5, None]


def test_missing_rare_and_unseen_categories_get_the_id_zero():
    with collecting() as warnings:
        categories = fitted(Categories("c", size=2), {"c": [*"zzb", None]}, {"c": [*"aazy"]})
    assert categories == {"c": ["a", "z"]}
    assert "c has 4 values" in warnings[0]
    with counting() as counts:
        assert rows(encode({"c": ["z", "a", None, "b", "new"]}, categories))["c"] == [2, 1, 0, 0, 0]
    assert counts == {"unseen categories": 2}
    assert fitted(Categories("c", min_count=2), {"c": [*"aab"]}) == {"c": ["a"]}


def test_a_category_of_any_type_keeps_its_id_when_its_column_widens():
    day = date(2024, 1, 1)
    seen = {"n": [7, 8], "day": [day, None], "yes": [True, False], "f": [nan, 0.5]}
    categories = fitted(Categories(list(seen)), seen)
    later = {"n": [8.0], "day": [day], "yes": [True], "f": pa.array(["0.5"]).dictionary_encode()}
    assert rows(encode(later, categories)) == {"n": [2], "day": [1], "yes": [2], "f": [1]}
    assert categories["f"] == ["0.5"]


@pytest.mark.parametrize("batch_format", ["python", "numpy", "arrow"])
def test_features_are_one_vector_of_numbers_flags_and_one_hot_categories(batch_format):
    def batch(**columns):
        return as_batch(pa.table(columns), batch_format)

    seen = batch(x=[0, 4, None], y=[True, False, True], c=["a", "b", None])
    numbers, categories = fitted(Numbers(["x", "y"]), seen), fitted(Categories("c"), seen)
    later = batch(x=[4, None], y=[False, True], c=["b", "new"])
    vectors = features(later, numbers, categories, by="range")["features"]
    assert vectors.dtype == np.float32
    assert vectors.tolist() == [[1, 0, 0, 0, 0, 1], [0.5, 1, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("fit", "values", "error"),
    [(Numbers, ["1"], "not numbers"), (Numbers, [inf], "infinity"), (Categories, [[1]], "single")],
)
def test_a_column_of_the_wrong_kind_is_refused_by_name(fit, values, error):
    with pytest.raises(ValueError, match=f"x holds .*{error}"):
        fitted(fit("x"), {"x": values})
