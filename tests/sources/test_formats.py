"""Text, Arrow, NumPy and TFRecord files, read as a user would."""

import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

from shardline import write_tfrecord
from shardline.errors import ConfigError, DataError
from shardline.formats.tfrecord import describe
from shardline.sources.readers import numpy as numpy_reader
from tests.projects import reasons

TABLE = pa.table({"n": [1, 2], "word": ["a", None], "ids": [[1], [2, 3]]})


@pytest.fixture
def read(project):
    """Save files, given as {name: bytes}, in one folder and read it."""

    def read(files, **options):
        (project.root / "in").mkdir(exist_ok=True)
        for name, data in files.items():
            (project.root / "in" / name).write_bytes(data)
        return project.source("in", **options).table()

    return read


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def stream(file, table):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)


def feather(file, table):
    pyarrow.feather.write_feather(table, file)


@pytest.fixture
def records(tmp_path):
    def records(table):
        write_tfrecord(pa.table(table), tmp_path / "records")
        return (tmp_path / "records").read_bytes()

    return records


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("unit", "rows"),
    [
        ("line", ["", " é\u2028a", "b", " ", "", "c", ""] * 30),
        ("paragraph", [" é\u2028a\nb", "c"] * 30),
        ("file", ["\n é\u2028a\nb\n \n\nc\n\n" * 30]),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_text_is_cut_into_rows(read, newline, unit, rows):
    text = "\ufeff" + "\n é\u2028a\nb\n \n\nc\n\n".replace("\n", newline) * 30
    table = read({"a.txt.gz": gzip.compress(text.encode())}, row_per=unit)
    assert table.to_pydict() == {"text": rows}


def test_text_takes_an_encoding_and_a_last_line_without_a_break(read):
    files = {"a.txt": "title\ncafé\n007".encode("cp1252"), "b.txt": b""}
    with pytest.raises(DataError, match=r"a\.txt, line 2: .*source\.encoding"):
        read(files)
    assert read(files, encoding="cp1252", skip_rows=1).to_pydict() == {"text": ["café", "007"]}


def test_a_readme_beside_tables_is_not_data(read):
    with pytest.raises(ConfigError, match=r"in/README\.txt is of another kind"):
        read({"a.csv": b"text\nx", "README.txt": b"About"})


@pytest.mark.parametrize("save", [stream, feather])
def test_arrow_keeps_values_and_drops_layout(read, save):
    encoded = TABLE.set_column(1, "word", TABLE["word"].cast(pa.large_string()).dictionary_encode())
    packed = pa.compress(saved(save, TABLE), "zstd", asbytes=True)
    table = read({"a.feather": saved(save, encoded), "b.arrow.zst": packed})
    assert table.equals(pa.concat_tables([TABLE, TABLE]))


@pytest.mark.parametrize("save", [stream, feather])
def test_a_cut_arrow_file_is_refused(read, save):
    with pytest.raises(DataError, match=r"a\.arrow cannot be read as arrow"):
        read({"a.arrow": saved(save, TABLE)[:-8]})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_each_array_is_a_column(read, monkeypatch, save):
    monkeypatch.setattr(numpy_reader, "BATCH_BYTES", 120)
    cube = np.arange(30, dtype=np.uint8).reshape(5, 2, 3)
    arrays = {
        "cube": cube,
        "fortran": np.asfortranarray(cube),
        "pair": np.arange(10, dtype=">f4").reshape(5, 2),
        "word": np.array(["a", "é", "", "a\0b", "e"]),
    }
    table = read({"a.npz": saved(save, **arrays)})
    tensor = pa.fixed_shape_tensor(pa.uint8(), [2, 3])
    assert table.schema.types == [tensor, tensor, pa.list_(pa.float32(), 2), pa.string()]
    for name, array in arrays.items():
        assert (
            table[name].to_pylist() == (array.reshape(5, -1) if array.ndim > 1 else array).tolist()
        )


def test_npy_files_follow_one_another(read):
    files = {"a.npy": saved(np.save, [1]), "b.npy.gz": gzip.compress(saved(np.save, [2, 3]))}
    assert read(files).to_pydict() == {"array": [1, 2, 3]}
    assert read(files, names=["y"], types={"y": "int8"}).schema == pa.schema({"y": pa.int8()})


def test_rows_of_an_array_take_a_declared_type_that_holds_them(read):
    types = {"array": "list<float32>"}
    table = read({"a.npy": saved(np.save, [[0.5, 2.0]])}, types=types)
    assert table.equals(pa.table({"array": pa.array([[0.5, 2.0]], pa.list_(pa.float32()))}))
    with pytest.raises(DataError, match=r"row 2: \[1e\+300\]"):
        read({"a.npy": saved(np.save, [[0.5], [1e300]])}, types=types)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(np.save, np.array([{}])), "never unpickled"),
        (saved(np.save, 5), r"shape \(\)"),
        (saved(np.save, [1, 2])[:-1], "ends before its last row"),
        (saved(np.save, [1, 2]) * 2, "goes on after its array"),
        (saved(np.savez, x=[1, 2], y=[1]), "'x' has 2, 'y' has 1"),
        (saved(np.savez, x=[1, 2])[:-30], "cannot be read as numpy"),
        (b"", "cannot be read as numpy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arrays_that_are_no_table_are_refused(read, data, message):
    with pytest.raises(DataError, match=message):
        read({"a.npy": data})


def test_a_feature_is_a_scalar_if_it_is_one_in_every_file(read, records):
    files = {
        "x.tfrecord-00000-of-00002": records(TABLE[:1]),
        "x.tfrecord-00001-of-00002.gz": gzip.compress(records(TABLE[1:])),
        "y.tfrecords": b"",
    }
    assert read(files).to_pydict() == TABLE.to_pydict() | {"word": [b"a", None]}
    declared = read(files, types={"word": "string", "n": "list<int8>"})
    assert declared.to_pydict() == TABLE.to_pydict() | {"n": [[1], [2]]}
    with pytest.raises(
        DataError, match=r"00001-of-00002\.gz, record 1: feature 'ids' has 2 values"
    ):
        read(files, types={"ids": "int64"})


def test_a_description_restores_types_and_is_part_of_the_lineage(project, read, records):
    pixels = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 2), np.uint8))
    table = TABLE.append_column("pixels", pixels)
    files = {"a.tfrecord": records(table), "f.json": json.dumps(describe(table.schema)).encode()}
    assert read(files, features="in/f.json").equals(table)
    narrow = table.schema.set(0, pa.field("n", pa.int8()))
    project.write({"in/f.json": json.dumps(describe(narrow))})
    assert reasons(project.plan(), "source")[0] == "1 file changed: in/f.json"
    assert project.table().schema == narrow


@pytest.mark.parametrize("header", ["n,text", "n, text", '"n", "text"'])
@pytest.mark.usefixtures("small_blocks")
def test_spaces_around_a_quoted_csv_field_are_not_text(read, header):
    rows = '1, "a, ""b""\nc" \n2,"x, ""y"" z"\n' * 20
    table = read({"a.csv": f"{header}\n{rows}".encode()})
    assert table.to_pydict() == {"n": [1, 2] * 20, "text": ['a, "b"\nc', 'x, "y" z'] * 20}
    with pytest.raises(DataError, match="line 2: a quote opens a field and is never closed"):
        read({"a.csv": f'{header}\n1, "a\n2, b\n'.encode()})
