"""NumPy arrays as Arrow columns."""

import numpy as np
import pyarrow as pa


def from_numpy(values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """A row for each item of the first axis: a scalar, a list of fixed size, or a tensor."""
    if values.ndim == 1:
        return _flat(values)
    shape = values.shape[1:]
    if 0 in shape:
        return pa.array(values.tolist())
    flat = _flat(values.reshape(-1))
    rows = pa.FixedSizeListArray.from_arrays(flat, int(np.prod(shape)))
    if len(shape) == 1:
        return rows
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(flat.type, shape), rows)


def _flat(values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    if values.dtype.kind in "SU":  # Arrow would cut each of these at its first NUL.
        return pa.array(values.tolist(), pa.binary() if values.dtype.kind == "S" else pa.string())
    return pa.array(values)
