import io
import re
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from llmscope.cli.parsing import COMMANDS, commands_in
from llmscope.errors import Error
from llmscope.views import figures
from llmscope.views.drawing.heat import bar
from llmscope.views.drawing.lines import MARKED, Span, line
from llmscope.views.escapes import visible

HOSTILE = '</svg><script>alert("x")</script> ]]> &amp; <img src=//example.com> \x1b\u202e 鬱 مرحبا 😀'
SHAPES = {"svg", "g", "rect", "path", "text"}
PAGE = {"html", "meta", "title", "style", "data"}
DRAWINGS = [
    "attention {text} {model}",
    "attribute {text} {model}",
    "bpe {text}",
    "calc attention",
    "calc bow {text}",
    "calc classify {text} -i examples.csv",
    "calc compute --params 70B",
    "calc cosine 1,2 3,4",
    "calc loss 0.5",
    "calc mlp",
    "calc neuron --inputs 1,2 --weights 3,4",
    "calc norm 1 2 4",
    "calc positions",
    "calc softmax 1 2",
    "embed {text} b c --plot {model}",
    "generate {text} --max-tokens 3 {model}",
    "inspect {model}",
    "lens {text} {model}",
    "logits {text} {model}",
    "loss {text} {model}",
    "scan hostile.txt",
    "similarity {text} b c {model}",
    "tokenize {text} {model}",
    "train -i hostile.txt --steps 2 --layers 1 --width 16 --window 8 --prompt </svg>",
    "worker status",
]
NO_FIGURE = {"explore", "fetch", "worker stop"}


class Page(HTMLParser):
    """An HTML figure, as a browser would take it apart."""

    def __init__(self, source):
        super().__init__()
        self.elements = []
        self.feed(source)
        self.svg = ElementTree.fromstring(re.search(r"<svg.*</svg>", source, re.DOTALL)[0])

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    @property
    def values(self):
        return [attributes["value"] for tag, attributes in self.elements if tag == "data"]


def texts(svg):
    return list(svg.iter("{http://www.w3.org/2000/svg}text"))


def written(svg):
    return "".join(text.text for text in texts(svg)).replace(" ", "")


def drawn(*lines):
    return ElementTree.fromstring(figures.svg(lines).encode())


@given(st.text(st.characters() | st.sampled_from("<>&\"' \x00\ud800\uffff█─│")))
@example(HOSTILE)
def test_any_text_makes_well_formed_xml_and_no_elements_of_its_own(text):
    lines = [line(text), [Span(text, "bold #000000 on #ffffff")]]
    assert {element.tag.partition("}")[2] for element in drawn(*lines).iter()} <= SHAPES
    assert {tag for tag, _ in Page(figures.html(lines, text)).elements} <= SHAPES | PAGE


@given(st.text().filter(lambda text: not re.search("[─-▟]", text)))
@example(HOSTILE)
def test_text_comes_back_as_it_went_in(text):
    assert written(drawn(line(visible(text)))) == visible(text)


def test_every_run_of_text_has_its_own_cells_so_that_direction_cannot_move_it():
    svg = drawn(line("שלום עולם 12%  東京 مرحبا", Span("x", MARKED)))
    cells = [(text.text, (float(text.get("x")) - figures.MARGIN) / figures.CELL_WIDTH) for text in texts(svg)]
    # A wide character is placed by its middle.
    assert cells == [("שלום עולם", 0), ("12%", 10), ("東", 16), ("京", 18), ("مرحبا", 20), ("x", 25)]


def test_a_bar_is_as_long_as_its_share():
    _, shape = drawn([bar(0.55, 10)]).iter("{http://www.w3.org/2000/svg}rect")
    assert float(shape.get("width")) == 5.5 * figures.CELL_WIDTH


def test_an_endless_picture_is_refused():
    with pytest.raises(Error, match="at most 20,000 lines"):
        figures.Figure(io.BytesIO(), "svg", "").draw(iter(lambda: line("more"), None))


def test_no_command_is_left_out():
    every = {f"{name} {subcommand or ''}".strip() for name in COMMANDS for subcommand in commands_in(name)}
    assert {name for name in every if not any(f"{each} ".startswith(f"{name} ") for each in DRAWINGS)} == NO_FIGURE


@pytest.fixture
def words(tiny_model):
    values = {"{text}": [HOSTILE], "{model}": ["-m", tiny_model(max_position_embeddings=256)]}
    return lambda command: [part for word in shlex.split(command) for part in values.get(word, [word])]


@pytest.mark.parametrize("command", DRAWINGS)
def test_every_command_exports_a_page_that_needs_nothing_else(cli, words, command, tmp_path):
    (tmp_path / "hostile.txt").write_text(f"{HOSTILE}\n" * 20)
    (tmp_path / "examples.csv").write_text("text,label\nalert,<b>\nscript,</svg>\n")
    cli(*words("tokenize a {model}"))  # so that there is a worker to list
    run = cli(*words(command), "-o", "page.html", cwd=tmp_path, status=int(command.startswith("scan")))
    page = Page(source := (tmp_path / "page.html").read_text())
    assert run.out == ""
    assert len(written(page.svg)) > 20
    assert {tag for tag, _ in page.elements} <= SHAPES | PAGE
    assert not [name for _, attributes in page.elements for name in attributes if re.search("href|src|^on", name)]
    assert not re.search(r"url\(|@import", source)


def test_the_format_comes_from_the_extension_or_the_flag(cli, words, tmp_path):
    command = words("tokenize {text} {model}")
    cli(*command, "-o", tmp_path / "tokens.svg")
    svg = cli(*command, "-f", "svg", env={"NO_COLOR": "1"}).out
    assert svg == (tmp_path / "tokens.svg").read_text()
    assert svg in cli(*command, "-f", "html").out
    assert '</svg><script>alert("x")</script>' in written(ElementTree.fromstring(svg))
    narrow = ElementTree.fromstring(cli(*command, "-f", "svg", env={"COLUMNS": "42"}).out)
    assert int(narrow.get("width")) <= 40 * figures.CELL_WIDTH + 2 * figures.MARGIN


@pytest.mark.parametrize(
    ("command", "field"),
    [
        ("tokenize 'the cat sat' {model}", "id"),
        ("attention 'the cat sat' --layer 1 --head 0 {model}", "weight"),
        ("attention 'the cat sat' --layer 1 --head all {model}", "weight"),
        ("attention 'the cat sat' --layer 1 --from sat {model}", "weight"),
        ("attention 'the cat sat' --find previous {model}", "score"),
        ("attribute 'the cat sat' -n 0 {model}", "effect"),
        ("attribute 'the cat sat' --method gradient {model}", "effect"),
        ("calc positions", "value"),
        ("calc softmax 2 1 -1", "prob"),
        ("embed cat dog sat --plot {model}", "x"),
        ("embed cat --neighbors {model}", "cosine"),
        ("generate the --max-tokens 4 --trace {model}", "prob"),
        ("lens 'the cat sat' -n 1 {model}", "prob"),
        ("lens 'the cat sat' --each -n 1 {model}", "prob"),
        ("lens 'the cat sat' --each --target a --exact {model}", "rank"),
        ("logits 'the cat sat' {model}", "prob"),
        ("loss 'the cat sat' --by token {model}", "loss"),
        ("similarity cat dog sat {model}", "cosine"),
    ],
)
def test_every_value_in_the_rows_is_under_the_pointer(cli, words, command, field):
    expected = [row[field] for row in cli.rows(*words(command)) if row[field]]  # masked cells are 0, and not drawn
    values = Page(cli(*words(command), "-f", "html").out).values
    shown = [float(number) for value in values for number in value.strip("()").split(",")]
    assert len(expected) > 1
    assert [each for each in expected if pytest.approx(each, rel=1e-12) not in shown] == []


def test_each_cell_of_a_heatmap_has_its_own_value_over_it(cli, words):
    command = words("attention 'the cat' --layer 1 --head 0 {model}")
    page = Page(cli(*command, "-f", "html").out)
    places = [re.findall(r"\d+", attributes["style"])[:2] for tag, attributes in page.elements if tag == "data"]
    lefts, tops = (sorted(set(axis), key=int) for axis in zip(*places, strict=True))
    cells = zip(places, page.values, strict=True)
    assert {(tops.index(top), lefts.index(left)): float(value) for (left, top), value in cells} == {
        (row["query"], row["key"]): row["weight"] for row in cli.rows(*command) if row["key"] <= row["query"]
    }


def test_a_bar_has_the_value_of_its_number(cli):
    probs = [str(row["prob"]) for row in cli.rows("calc", "softmax", 2, 1)]
    values = Page(cli("calc", "softmax", 2, 1, "-f", "html").out).values
    assert [value for value in values if value in probs] == [probs[0], probs[0], probs[1], probs[1]]


def test_a_long_attention_map_is_a_small_file(cli, words):
    command = [*words("attention --truncate --layer 1 --head 0 {model}"), "the cat sat on a mat. " * 80]
    page = cli(*command, "-f", "html").out
    assert "256tokens" in written(Page(page).svg)
    assert len(page) < 400_000
    assert len(cli(*command, "-f", "svg").out) < 150_000
