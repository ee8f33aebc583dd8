import nbformat
import pytest
from nbclient import NotebookClient

from shardline.api.progress import Bars
from shardline.engine import Progress, Step
from shardline.stages.source import SourceStage

SETUP = """
import pyarrow as pa, shardline
chain = shardline.read(pa.table({"n": range(30)}), shard_rows=10, cluster="inline")
"""


@pytest.mark.slow
def test_a_kernel_shows_one_finished_table_of_bars_and_none_for_cached_work(tmp_path):
    cells = [SETUP, "data = chain.where('n > 4').dataset()", "report = chain.run()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))

    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    _, [shown], cached = (cell.outputs for cell in notebook.cells)
    assert shown.data["text/plain"] == "source (train) 3/3\nwhere (train) 3/3"
    assert shown.data["text/html"].count('<progress value="3" max="3">') == 2
    assert cached == []


def test_a_note_stays_text():
    from IPython.display import DisplayHandle

    bars, stage = Bars(DisplayHandle()), SourceStage.model_construct(name="train")

    bars.advance(Progress(Step("train", "train", stage), 1, 2, "<img src=x> 0.5"))
    bars.advance(Progress(Step("train", "train", stage), 2, 2))

    assert "2/2 &lt;img src=x&gt; 0.5" in bars._repr_html_()
