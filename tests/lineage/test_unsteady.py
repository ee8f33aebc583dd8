"""Library objects whose pickles differ from process to process."""

import os
import subprocess
import sys

import pytest

from shardline.lineage import ProjectCode
from shardline.lineage.reach import values

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
UNSTEADY = [
    r'regex.compile(r"\p{L}+|\p{N}+|\s+")',
    f'regex.compile(r"{GPT2}").findall',
    r'regex.compile(r"x(a|b|c|d|e)y|\d", regex.I | regex.V1)',
    r'regex.compile(r"\L<words>", words={"aa", "bb", "cc", "dd"})',
    r'regex.Scanner([("a|b|c|d|e", None), (r"\d+", None)])',
    'trainers.BpeTrainer(initial_alphabet=list("abc]ü\\""))',
]
STEADY = [
    r'regex.compile(r"\s+").sub',
    r'regex.compile(r"a(?i)b", regex.M)',
    r'regex.compile(r"[\p{L}\d_]+", regex.I | regex.V1)',
    r'regex.compile(r"\L<words>", words=["aa"])',
    r'regex.Scanner([("a+", None)])',
    "trainers.BpeTrainer()",
]
DIGEST = """
import pathlib, shardline.lineage as lineage
print(lineage.ProjectCode(pathlib.Path()).fingerprint("steps:f").digest)
"""


def module(*expressions):
    imports = "import regex\nfrom tokenizers import trainers"
    return {"steps.py": f"{imports}\nX = [{', '.join(expressions)}]\ndef f(): return X"}


def test_they_have_one_fingerprint_in_every_process(tmp_path, write):
    write(tmp_path, module(*UNSTEADY))
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    there = subprocess.check_output([sys.executable, "-c", DIGEST], cwd=tmp_path, env=environment)
    assert there.decode().strip() == ProjectCode(tmp_path).fingerprint("steps:f").digest


@pytest.mark.parametrize("expression", STEADY)
def test_one_whose_pickle_is_steady_counts_by_that_pickle(tmp_path, write, monkeypatch, expression):
    fingerprint = ProjectCode(write(tmp_path, module(expression))).fingerprint("steps:f")
    monkeypatch.setattr(values, "steady_parts", lambda value: [])
    assert ProjectCode(tmp_path).fingerprint("steps:f") == fingerprint


def test_a_pattern_that_is_read_from_a_file_counts_by_its_text(tmp_path, write):
    write(tmp_path, module('regex.compile(__import__("pathlib").Path("p.txt").read_text())'))
    digests = {
        ProjectCode(write(tmp_path, {"p.txt": text})).fingerprint("steps:f").digest
        for text in ("a+|b+", "b+|a+", "a+|c+", "(?i)a+|b+")
    }
    assert len(digests) == 4


def test_ray_workers_take_a_global_pattern(project, ray_address):
    code = f"""
        import regex
        PIECES = regex.compile(r"{GPT2}")
        def f(batch): return {{"v": [PIECES.findall(text) for text in batch["v"]]}}
    """
    project.data([{"v": "it's 42"}]).map(code).configure(cluster=ray_address)
    assert project.rows() == [{"v": ["it", "'s", " 42"]}]
