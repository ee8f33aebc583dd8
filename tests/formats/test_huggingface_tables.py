import pickle

import numpy as np
import pyarrow as pa
import pytest

import shardline
from shardline.formats.huggingface import tensors_as_lists

CODE = """
    import numpy as np
    def f(b):
        image = np.arange(1000 * 28 * 20).reshape(1000, 28, 20) + b["n"][0]
        return {"image": image, "text": ["x" * 4000] * 1000, "ids": [[1] * 500] * 1000}
"""


def test_rows_and_tensors_are_mapped_and_not_copied(project):
    project.data(*([{"n": n}] * 1000 for n in range(2))).map(CODE).materialize()
    data = project.open()
    before = pa.total_allocated_bytes()
    rows = data.to_huggingface()
    pickled = pickle.dumps(rows)
    again = pickle.loads(pickled)
    assert pa.total_allocated_bytes() - before < 100_000
    assert len(pickled) < 100_000
    image = (np.arange(28 * 20, 2 * 28 * 20).reshape(28, 20) + 1).tolist()
    assert (
        rows[1001] == again[1001] == {"n": 1, "image": image, "text": "x" * 4000, "ids": [1] * 500}
    )
    assert rows.select([1001, 3]).with_format("numpy")[:]["image"].shape == (2, 28, 20)


@pytest.mark.parametrize(
    "column",
    [pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), pa.array([bytes(16)], pa.uuid())],
    ids=["map", "uuid"],
)
def test_a_column_that_datasets_has_no_type_for_is_named(column, tmp_path):
    table = pa.table({"n": [1], "odd": column})
    data = shardline.read(table, store=tmp_path, cluster="inline").dataset()
    with pytest.raises(shardline.DataError, match=r"column 'odd' .* `shardline export`"):
        data.to_huggingface()


@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 0, 1]])
def test_tensors_keep_their_axes(axes):
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=axes)
    storage = pa.FixedSizeListArray.from_arrays(np.arange(3 * 24), 24)
    rows = pa.ExtensionArray.from_storage(kind, storage)
    # As the format defines it. With a cycle of axes, pyarrow's own conversions disagree.
    expected = [row.transpose(axes).tolist() for row in np.arange(24, 72).reshape(2, 2, 3, 4)]
    assert tensors_as_lists(pa.chunked_array([rows]).slice(1)).to_pylist() == expected


def test_null_tensors_and_empty_columns_stay_so():
    kind = pa.fixed_shape_tensor(pa.int8(), [1, 2])
    rows = pa.ExtensionArray.from_storage(kind, pa.array([None, [1, 2]], kind.storage_type))
    assert tensors_as_lists(pa.chunked_array([rows])).to_pylist() == [None, [[1, 2]]]
    assert tensors_as_lists(pa.chunked_array([], kind)).type == pa.list_(pa.list_(pa.int8(), 2), 1)
