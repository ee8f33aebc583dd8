"""What the manual names exists, and what exists is named."""

import inspect
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from shardline.cli import app
from shardline.config import load_config
from shardline.config.base import Section
from tests.docs.pages import PAGES, ROOT, Page, commands

BASE = {"name": "example", "source": {"splits": {"train": "train.csv"}}}
LANGUAGES = {"python", "pycon", "yaml", "sh", "console", "diff", "json", "text"}


def blocks(*languages):
    found = [block for page in PAGES for block in page.blocks(*languages)]
    return pytest.mark.parametrize("block", found, ids=lambda block: block.where)


def keys(section):
    return {field.alias or name for name, field in section.model_fields.items()}.union(
        *map(keys, section.__subclasses__())
    )


def calls(lines):
    """The arguments of each `shardline` command, also of one that another program starts."""
    for line in filter(re.compile(r"\bshardline ").search, lines):
        for words in commands(line):
            programs = [Path(word).name for word in words]
            if "shardline" in programs:
                yield words[programs.index("shardline") + 1 :]


def test_every_block_is_in_a_language_that_these_tests_know():
    blocks = (block for page in PAGES for block in page.blocks())
    assert [block.where for block in blocks if block.language not in LANGUAGES] == []


@blocks("python")
def test_python_compiles(block):
    compile(block.text, block.where, "exec")


@blocks("yaml")
def test_yaml_is_a_config_or_some_of_its_sections(block, tmp_path):
    config = BASE | YAML(typ="safe").load(block.text)
    (tmp_path / "c.yaml").write_text(
        json.dumps(config | {"source": None} if "sources" in config else config)
    )
    load_config(tmp_path / "c.yaml")


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_parse(page):
    for arguments in calls(line for block in page.blocks() for line in block.lines()):
        app.parse_args(arguments, exit_on_error=False)
    for arguments in calls(span for span in page.code_spans() if span.startswith("shardline ")):
        names, apps, rest = app.parse_commands(arguments)
        assert names, arguments
        if rest:  # running text may name a command or an option, and leave out the config
            known = apps[-1].assemble_argument_collection()
            options = {word for word in rest if word.startswith("--")}
            assert options <= {name for argument in known for name in argument.names}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in map(urlsplit, page.links()):
        if not link.scheme:
            target = page.path.parent / link.path if link.path else page.path
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in Page(target).anchors(), link.geturl()


def test_the_readme_lists_every_page():
    pages = {str(page) for page in PAGES} - {"README.md"}
    assert pages - set(Page(ROOT / "README.md").links()) == set()


def test_the_config_page_names_every_key():
    assert keys(Section) - set(Page(ROOT / "docs/config.md").code_spans()) == set()


def test_the_commands_page_names_every_command_and_option():
    words = {word for span in Page(ROOT / "docs/usage.md").code_spans() for word in span.split()}
    groups = (app, app["job"])
    shown = {name: group[name] for group in groups for name in group if group[name].show}
    leaves = {n: each for n, each in shown.items() if each.default_command and n[0] != "-"}
    arguments = (a for each in leaves.values() for a in each.assemble_argument_collection())
    options = {argument.name for argument in arguments if argument.name.startswith("--")}
    assert {"stop", "--dry-run"} <= {*leaves, *options} <= words


def test_every_argument_of_datasets_map_has_its_counterpart():
    from datasets import Dataset

    spans = Page(ROOT / "docs/from-datasets-map.md").code_spans()
    arguments = set(inspect.signature(Dataset.map).parameters) - {"self"}
    assert arguments - {span.partition("=")[0] for span in spans} == set()
