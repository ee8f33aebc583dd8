import pytest

from shardline.errors import DataError
from shardline.sources.readers.csv.dialect import Dialect

BLANKS = ["\n", "\r\n", "\r", " \t\r\n"]
MANY = 300  # Several small blocks.


@pytest.mark.parametrize("blank", [*BLANKS, ",\n", '"", " "\n'])
@pytest.mark.parametrize(
    ("row", "message"), [("x,3", "cannot be read as int8"), ("1,2,3", "3 field"), ('1,"2', "quote")]
)
def test_a_csv_error_counts_the_blank_lines_above_it(load, small_blocks, blank, row, message):
    content = (blank * MANY).join(["", "a,b\r\n", "1,2\r\n", row])
    with pytest.raises(DataError, match=f"line {3 * MANY + 3}: .*{message}"):
        load("a.csv", content, types={"a": "int8"})


@pytest.mark.parametrize("blank", BLANKS)
@pytest.mark.parametrize("above", [0, MANY])
def test_a_json_error_counts_the_blank_lines_above_it(load, small_blocks, blank, above):
    content = blank * above + (blank * MANY).join(['{"a": 1}\r\n'] * 2 + ['{"a": "x"}'])
    with pytest.raises(DataError, match=f"line {above + 2 * MANY + 3}: 'x'"):
        load("a.jsonl", content)


@pytest.mark.parametrize("blank", BLANKS)
def test_rows_between_blank_lines_are_all_kept(load, small_blocks, blank):
    def spread(*lines):
        return blank * MANY + "".join(f"{line}\r\n{blank * MANY}" for line in lines)

    assert load("a.csv", spread("a;b", " x;1", ";2")) == {"a": [" x", ""], "b": [1, 2]}
    assert load("a.jsonl", spread('{"a": 1}', ' {"a": 2}')) == {"a": [1, 2]}
    assert load("a.txt", spread(" a", "b"), row_per="paragraph") == {"text": [" a", "b"]}
    empty = [blank.rstrip("\r\n")] * MANY
    assert load("a.txt", spread("a", "b"), skip_rows=MANY)["text"] == ["a", *empty, "b", *empty]


def test_blank_lines_inside_quotes_are_data(load):
    assert load("a.csv", 'a,b\n \n"x\n\n \n", "y"\n \n') == {"a": ["x\n\n \n"], "b": ["y"]}


def test_a_run_of_blank_rows_is_passed_in_one_step():
    blanks = '\n \r\n,,\r"",""\n' * MANY
    assert Dialect(",", quotes=True).past_blank_rows(blanks + ' ,""""\n') == len(blanks)
