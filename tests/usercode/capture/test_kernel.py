"""Notebooks in a real Jupyter kernel. Each has another hash seed, as after a restart."""

import json
import os
from textwrap import dedent

import nbformat
import pytest
from nbclient import NotebookClient

DEFINITIONS = [
    """
    import json, re
    from dataclasses import dataclass
    import numpy as np, pandas as pd, shardline
    %precision 2
    """,
    """
    BONUS = 1
    STOP = {"my", "a", *(f"word{n}" for n in range(300))}
    WORD = re.compile(r"\\w+")
    WEIGHTS = pd.DataFrame({"word": ["card", "lost", None], "weight": [10, 20, 0]})
    """,
    "%%time\ndef words(text):\n    return [w for w in WORD.findall(text) if w not in STOP]",
    """
    %%time
    @dataclass
    class Options:
        scale: np.ndarray

    class Score:
        def __init__(self, options):
            self.options = options

        def __call__(self, batch):
            weights = dict(zip(WEIGHTS.word, WEIGHTS.weight))
            sums = [sum(weights.get(w, BONUS) for w in words(t)) for t in batch["text"]]
            return {"score": np.array(sums) * self.options.scale}
    """,
    """%time above = lambda least: lambda batch: [score > least for score in batch["score"]]""",
    """
    def report():
        frame = pd.DataFrame({"text": ["lost my card", "a new card", "my"]})
        chain = shardline.read(frame, cluster=CLUSTER).map(Score(Options(np.array([2]))))
        chain = chain.filter(above(0))
        ran = [stage.name for stage in chain.run().stages if stage.status != "cached"]
        print(json.dumps([ran, chain.dataset()["score"]]))
    """,
]
REPORT = "report()"


def reports(folder, cluster, hash_seed, *cells):
    cells = [f"CLUSTER = {cluster!r}", *DEFINITIONS, *cells]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(dedent(c)) for c in cells])
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    NotebookClient(notebook, timeout=300).execute(cwd=folder, env=environment)
    outputs = [out for cell in notebook.cells if cell.source == REPORT for out in cell.outputs]
    assert not [out.text for out in outputs if out.get("name") == "stderr"]
    return [json.loads(out.text) for out in outputs if out.get("name") == "stdout"]


@pytest.mark.slow
def test_edits_in_other_cells_rerun_a_stage_and_nothing_else_does(tmp_path):
    cells = [REPORT, *DEFINITIONS, REPORT, "BONUS = 2", REPORT, "STOP.add('lost')", REPORT]
    assert reports(tmp_path, "inline", 1, *cells, "words = str.split", REPORT) == [
        [["source", "score", "filter"], [60, 22]],
        [[], [60, 22]],
        [["score", "filter"], [60, 24]],
        [["score", "filter"], [20, 24]],
        [["score", "filter"], [64, 28, 4]],
    ]
    assert reports(tmp_path, "inline", 2, REPORT) == [[[], [60, 22]]]


def test_workers_on_ray_run_each_version_of_the_cells(tmp_path, ray_address):
    assert reports(tmp_path, ray_address, 3, REPORT, REPORT, "BONUS = 2", REPORT) == [
        [["source", "score", "filter"], [60, 22]],
        [[], [60, 22]],
        [["score", "filter"], [60, 24]],
    ]
