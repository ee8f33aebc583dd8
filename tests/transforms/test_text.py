import pytest

from shardline import StageError
from tests.projects import save_tokenizer

TEXT = "shardline.transforms.text"


@pytest.fixture
def project(project):
    save_tokenizer(project.root / "tokenizer.json", ["a", "b"])
    project.init().data(
        [{"text": "a b c a", "kind": "y"}, {"text": None, "kind": "x"}],
        [{"text": "b", "kind": "y"}],
    )
    return project.configure(
        source={"splits": {"train": "in/000.jsonl", "validation": "in/001.jsonl"}},
        stages=[
            {"name": "labels", "fit": f"{TEXT}:LabelIds", "args": {"column": "kind"}},
            {
                "name": "tokenize",
                "map": f"{TEXT}:Tokenize",
                "args": {"max_length": 3},
                "files": {"tokenizer": "tokenizer.json"},
                "uses": ["labels"],
                "remove_columns": ["text", "kind"],
            },
        ],
    )


def test_tokenize_truncates_and_shares_label_ids_across_splits(project):
    assert project.rows() == [{"input_ids": [2, 3, 1], "label": 1}, {"input_ids": [], "label": 0}]
    assert project.rows("validation") == [{"input_ids": [3], "label": 1}]


def test_another_tokenizer_file_reruns_the_stage(project):
    project.materialize()
    save_tokenizer(project.root / "tokenizer.json", ["b", "a"])
    assert project.plan().stages[-1].reasons == ["file tokenizer changed"]
    assert project.rows("validation") == [{"input_ids": [2], "label": 1}]


def test_a_label_that_training_never_saw_is_an_error(project):
    project.write({"in/001.jsonl": '{"text": "a", "kind": "z"}'})
    with pytest.raises(StageError, match=r"(?s)row 1 of in/001\.jsonl.*the label 'z'"):
        project.materialize()
