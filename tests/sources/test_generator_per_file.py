import pytest

import shardline
from shardline.errors import DataError, StageError
from shardline.sources.finding import media
from tests.projects import ran, reasons

WORDS = """
    def words(path, mark=""):
        for word in open(path).read().split():
            yield {"word": word + mark, "file": path}
"""


def each(project, code=WORDS, **entry):
    project.write({"make.py": code, "in/a.x": "one two", "in/b.x": "", "in/c.x.gz": "three"})
    train = {"generator": "make:words", "each": "in/*", **entry}
    return project.source(train)


def test_it_is_called_for_each_file_in_order_and_then_only_for_those_that_change(project):
    assert each(project, args={"mark": "!"}).rows() == [
        {"word": "one!", "file": "in/a.x"},
        {"word": "two!", "file": "in/a.x"},
        {"word": "three!", "file": "in/c.x.gz"},
    ]
    origin = project.open().source_of(1)
    assert (origin.file, origin.row) == ("in/a.x", 2)

    report = project.write({"in/aa.x": "one two"}).materialize()
    assert (ran(report), reasons(report, "source")) == ({"source": 1}, ["1 file added: in/aa.x"])
    assert project.open()["file"][2] == "in/aa.x"  # though its bytes are those of a.x
    assert ran(project.write({"in/a.x": "uno two"}).materialize()) == {"source": 1}
    assert project.open()[0]["word"] == "uno!"

    project.edit("make.py", "word + mark", "mark + word")
    assert {row["word"][0] for row in project.rows()} == {"!"}


def test_the_limits_of_files_that_are_rows_do_not_apply(project, monkeypatch):
    monkeypatch.setattr(media, "SHARD_FILES", 1)
    monkeypatch.setattr(media, "MAX_FILE_BYTES", 1)
    rows = each(project).write({"in/d.x": "four", "in/e.x": "five"}).rows()
    assert [row["word"] for row in rows] == ["one", "two", "three", "four", "five"]


def test_a_folder_that_is_passed_over_is_named_until_an_entry_reads_it(project):
    [warning] = each(project, each="in").write({"in/_more/d.x": "four"}).plan().warnings
    assert "in/_more/ is passed over" in warning
    assert not each(project, each=["in", "in/_more"]).plan().warnings


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("1 / 0", StageError, "in make:words on in/a.x"),
        ("open('in/b.x')", StageError, "in/b.x"),
        ("open(path, 'a').write(' more')", DataError, "in/a.x changed during the run"),
    ],
)
def test_a_fault_names_the_file(project, line, error, words):
    each(project, f"def words(path):\n    {line}\n    yield {{'n': 1}}")
    with pytest.raises(error, match=words):
        project.materialize()


def test_a_chain_takes_one_and_a_preview_runs_it(project, monkeypatch):
    monkeypatch.chdir(each(project).root)
    assert "one" in project.cli("preview", project.config).stdout
    entry = {"generator": lambda path: [{"path": path}], "each": ["in/b.x", "in/a.x"]}
    assert shardline.read(entry, cluster="inline").dataset()["path"] == ["in/b.x", "in/a.x"]
