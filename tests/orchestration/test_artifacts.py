import json
import math
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from prefect.client.schemas.actions import ArtifactCreate

from shardline.formats.display.markdown import breakable, literal, name, table
from shardline.inspection.show import show
from shardline.orchestration.ui.artifacts import artifact_key
from shardline.orchestration.ui.card import dataset_card
from shardline.orchestration.ui.curves import BOTTOM, LEFT, RIGHT, TOP, draw_curves

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = ["|", "`", "``", "\\", "\n", "\r", "<b>", "[a](b)", "*", " ", "&amp;", "\ud800", "\u202e"]


@given(st.lists(st.sampled_from(MARKUP) | st.text(max_size=3)).map("".join))
@example("a\\|b")
def test_any_text_stays_one_cell_of_code(text):
    tokens = MarkdownIt().enable("table").parse(table(["a", "b"], [[literal(text), name(text)]]))
    _, _, [value], [label] = (token.children for token in tokens if token.type == "inline")
    assert (value.type, label.type) == ("code_inline", "code_inline")
    assert json.loads(value.content) == json.loads(json.dumps(text))
    assert label.content.strip() == value.content[1:-1].strip()


@given(st.lists(st.lists(st.text("aA_-é", min_size=1), min_size=1).map(tuple), unique=True))
@example([("a-b", "c"), ("a", "b-c"), ("a", "b", "c"), ("a_b", "c"), ("A", "b", "c")])
def test_keys_are_valid_and_distinct(names):
    keys = {ArtifactCreate(key=artifact_key(*parts)).key for parts in names}
    assert len(keys) == len(names)


def test_a_card_of_many_columns_says_what_it_leaves_out(project):
    project.data([{f"c{i}": i for i in range(230)}]).materialize()
    text = dataset_card(show(project.config).card, []).data
    assert "And 30 more columns" in text
    assert "And 210 more columns" in text
    assert "Histograms, of the first 40 of 230 columns" in text
    assert "c200" not in text


def test_a_cards_funnel_and_histograms_hold_users_text_as_code(project):
    markup = "<b>|[a](b)`\n# *x*"
    project.data([{markup: markup}, {markup: None}])
    project.configure(
        stages=[{"name": "some", "where": f"\"{markup}\" = '{markup}'"}]
    ).materialize()
    text = dataset_card(show(project.config).card, []).data
    tokens = MarkdownIt().enable("table").parse(text)
    spans = [span for token in tokens for span in token.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    # The reason, the schema, and the name and the value in the histogram and in the sample.
    assert [span.type for span in spans if "<b>" in span.content] == ["code_inline"] * 6


def test_curves_share_a_panel_with_their_validation():
    history = [{"loss": 4, "validation_loss": 3}, {"loss": 2, "validation_loss": math.nan}]
    [panel] = ElementTree.fromstring(draw_curves(history)).iter(f"{SVG}g")
    curves = [
        [tuple(map(float, point.split(","))) for point in line.get("points").split()]
        for line in panel.iter(f"{SVG}polyline")
    ]
    assert curves == [[(LEFT, TOP), (RIGHT, BOTTOM)], [(LEFT, (TOP + BOTTOM) / 2)]]


def test_one_epoch_of_odd_metrics_is_a_valid_picture():
    picture = ElementTree.fromstring(draw_curves([{"<a>&\0": 1.0, "loss": math.inf}]))
    assert {"<a>&", "loss"} <= {text.text for text in picture.iter(f"{SVG}text")}
    assert len(list(picture.iter(f"{SVG}circle"))) == 1


@pytest.mark.parametrize("text", ["می\u200cروم", "👩\u200d💻", "10\xa0km", "\U0001fae8"])
def test_what_scripts_and_emoji_are_written_with_is_not_escaped(text):
    assert name(text) == f"` {text} `"


def test_a_character_that_turns_text_around_is_escaped():
    assert name("a\u202eb") == "` a\\u202eb `"


@given(st.lists(st.sampled_from([*MARKUP, "x" * 29, "y"])).map("".join))
@example("x" * 30 + "|" + "x" * 30)
def test_a_long_word_is_breakable_and_still_one_cell_of_code(text):
    tokens = MarkdownIt().enable("table").parse(table(["a"], [[breakable(literal(text))]]))
    _, [value] = (token.children for token in tokens if token.type == "inline")
    assert value.type == "code_inline"
    assert json.loads(value.content.replace("\u200b", "")) == json.loads(json.dumps(text))
