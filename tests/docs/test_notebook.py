"""Runs the example notebook of a new project in a real kernel."""

import ast
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

import shardline


@pytest.mark.slow
def test_the_notebook_goes_from_a_dataframe_to_a_tagged_bundled_model(project, tmp_path):
    folder = project.init().root / "notebooks"
    notebook = nbformat.read(folder / "reviews.ipynb", 4)
    question = "metrics['test_accuracy'], pipeline.plan().is_cached, served.version"
    tagged = "shardline.tags(pipeline)['v1'].id"
    notebook.cells.append(nbformat.v4.new_code_cell(f"{question}, {tagged}"))

    NotebookClient(notebook, timeout=300).execute(cwd=folder)

    classes, (accuracy, is_cached, bundled, tag) = (
        ast.literal_eval(cell.outputs[-1].data["text/plain"]) for cell in notebook.cells[-2:]
    )
    assert classes == ["positive", "negative"]
    assert accuracy > 0.8
    assert is_cached
    assert bundled == tag

    moved = shutil.move(folder / "served", tmp_path / "elsewhere")
    shutil.rmtree(project.root)
    served = shardline.load_bundle(moved)
    assert served.transform({"text": ["AWFUL!"]}) == served.transform({"text": ["awful"]})
