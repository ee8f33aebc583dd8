"""Arrow tables as pandas frames."""

from typing import TYPE_CHECKING

import pyarrow as pa

from shardline.formats.python import to_python
from shardline.formats.shapes import holds_arrays

if TYPE_CHECKING:
    import pandas as pd


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """A copy, which keeps what Arrow's own would lose: shapes, large integers and nanoseconds."""
    import pandas as pd

    def series(column: pa.ChunkedArray) -> pd.Series:
        if column.type.num_fields or holds_arrays(column.type):
            return pd.Series(to_python(column), dtype=object)
        is_nullable_integer = column.null_count and pa.types.is_integer(column.type)
        if is_nullable_integer or column.type == pa.time64("ns"):  # NumPy holds neither
            return column.to_pandas(types_mapper=pd.ArrowDtype)
        return column.to_pandas()

    return pd.DataFrame({name: series(table[name]) for name in table.schema.names})
