"""Hand-worked values through the real command, and torch as the reference for everything else."""

import json
import math
import random

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from rich.cells import cell_len

from llmscope import calc
from llmscope.cli.calc import reading
from llmscope.errors import Error
from llmscope.views.drawing import vector_formulas
from llmscope.views.drawing.lines import Canvas

seeds = st.integers(0, 1000)
EXAMPLES = [
    ("The striker scored a late goal", "sport"),
    ("Our team won the match", "sport"),
    ("The coach praised the team", "sport"),
    ("Shares fell as the bank raised rates", "money"),
    ("Investors bought shares and more shares", "money"),
    ("Stir the soup and add salt", "food"),
]


def randoms(seed, *shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def column(rows, field):
    return [row[field] for row in rows]


def close(tensor):
    return approx(tensor.flatten().tolist(), rel=1e-9, abs=1e-12)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    path = tmp_path_factory.mktemp("examples") / "examples.csv"
    path.write_text("text,topic\n" + "".join(f"{text},{label}\n" for text, label in EXAMPLES))
    return path


def test_the_hand_worked_values(cli):
    def got(field, *arguments):
        return column(cli.rows("calc", *arguments), field)

    assert got("prob", "softmax", 2, 1, 0.1, -1, 2) == approx([0.39, 0.14, 0.06, 0.02, 0.39], abs=0.005)
    assert got("loss", "loss", 0.9, 0.01) == [approx(0.105, abs=0.0005), approx(4.6, abs=0.05)]
    neuron = ("--inputs", "1,0.5,-1", "--weights", "0.8,-0.2,0.4", "--bias", 0.1, "--activation", "relu")
    assert got("output", "neuron", *neuron) == approx([0.4])
    assert cli("calc", "bow", "A cat does cat things", "--get", "word,count").out == "cat\t2\ndo\t1\nthing\t1\n"
    assert got("flops", "compute", "--params", "405e9", "--tokens", "15.6e12") == approx([3.8e25], rel=0.005)
    assert got("cosine", "cosine", "1,2,3", "2,4,5") == approx([25 / math.sqrt(14 * 45)])


@pytest.mark.parametrize(
    "given", [{"params": 70e9}, {"tokens": 1.4e12}, {"flops": 5.88e23}, {"flops": 5.88e23, "params": 70e9}]
)
def test_chinchilla_is_compute_optimal(given):
    [row] = calc.compute(**given)
    assert list(row.values()) == approx([70e9, 1.4e12, 5.88e23, 20, 70e9, 1.4e12])


def test_the_optimal_split_spends_the_same_operations():
    [row] = calc.compute(flops=3.79e25, tokens=15.6e12)
    assert row["params"] == approx(405e9, rel=1e-3)
    assert 6 * row["optimal_params"] * row["optimal_tokens"] == approx(3.79e25)
    assert row["optimal_tokens"] / row["optimal_params"] == approx(20)


@given(st.lists(st.floats(-1e4, 1e4), min_size=1, max_size=8), st.floats(0.1, 100))
def test_softmax(logits, temperature):
    expected = torch.softmax(torch.tensor(logits, dtype=torch.float64) / temperature, 0)
    assert column(calc.softmax(logits, temperature), "prob") == close(expected)


def test_a_temperature_of_0_is_greedy():
    assert column(calc.softmax([1, 3, 3], [0, 1e9]), "prob") == approx([0, 1, 0, 1 / 3, 1 / 3, 1 / 3])


def test_losses_in_bits_and_in_total():
    assert column(calc.loss([1, 0.5, 0.125], bits=True), "loss") == approx([0, 1, 3])
    assert calc.loss([0.5, 0.125], True, total=True) == [approx({"tokens": 2, "loss": 2, "total": 4, "perplexity": 4})]
    assert calc.loss([5e-324], total=True)[0]["perplexity"] is None


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "sigmoid", "tanh"])
@pytest.mark.parametrize("size", [1, 1000])
def test_layers(activation, size):
    x, first, bias, second = size * randoms(0, 3), randoms(1, 4, 3), randoms(2, 4), randoms(3, 2, 4)
    hidden = getattr(F, activation)(F.linear(x, first, bias))
    assert column(calc.neuron(x, first, bias, activation), "output") == close(hidden)
    rows = calc.mlp(x, first, second, bias, 0.5, activation)
    assert column(rows, "output") == close(torch.cat([hidden, second @ hidden + 0.5]))


@given(seeds)
def test_two_layers_without_an_activation_are_one(seed):
    x, first, second, bias, bias2 = (
        randoms(seed + n, *shape) for n, shape in enumerate([[3], [4, 3], [2, 4], [4], [2]])
    )
    rows = calc.mlp(x, first, second, bias, bias2, "none")[4:]
    weights, offset = (torch.tensor(column(rows, f"collapsed_{name}"), dtype=x.dtype) for name in ("weights", "bias"))
    assert weights.flatten().tolist() == close(second @ first)
    assert column(rows, "output") == close(weights @ x + offset)


def test_two_layers_compute_exclusive_or():
    outputs = [calc.mlp([a, b], [[1, 1], [1, 1]], [[1, -2]], [0, -1])[-1]["output"] for a in (0, 1) for b in (0, 1)]
    assert outputs == [0, 1, 1, 0]


@given(seeds, st.integers(1, 6))
def test_norms(seed, size):
    x, gain, bias = randoms(seed, 3, size)
    assert column(calc.norm(x, "layer", gain, bias), "output") == close(F.layer_norm(x, [size], gain, bias))
    assert column(calc.norm(x, "rms", gain, eps=0.1), "output") == close(F.rms_norm(x, [size], gain, 0.1))


@given(seeds, st.sampled_from([1, 1e-200, 1e40]))
def test_cosines_whatever_the_length(seed, size):
    vectors = randoms(seed, 3, 5)
    expected = F.cosine_similarity(vectors[[0, 0, 1]], vectors[[1, 2, 2]])
    rows = calc.cosine(vectors * size)
    assert column(rows, "cosine") == close(expected)
    assert column(rows, "angle") == close(expected.arccos().rad2deg())
    assert [calc.cosine(vectors[[0, 0]] * size)[0][field] for field in ("cosine", "angle")] == [1, 0]


@given(seeds, st.booleans(), st.booleans(), st.integers(1, 4))
def test_attention(seed, scale, causal, asking):
    query, key, value = randoms(seed, 3, 1, 4, 3)
    expected = F.scaled_dot_product_attention(query, key, value, is_causal=causal, scale=None if scale else 1)
    rows = calc.attention(query[0, -asking:], key[0], value[0], scale, causal)
    assert [each for row in rows[::4] for each in row["output"]] == close(expected[0, -asking:])
    assert sum(column(rows, "weight")) == approx(asking)
    for row in rows:
        assert (row["score"] is None) == (row["weight"] == 0) == (causal and row["key"] > row["query"])


def test_positions_are_sines_and_cosines():
    values = column(calc.positions(length=3, width=4), "value")
    assert values[:4] == [0, 1, 0, 1]
    assert values[8:] == approx([math.sin(2), math.cos(2), math.sin(0.02), math.cos(0.02)])


@given(seeds)
def test_a_rope_score_depends_only_on_the_distance(seed):
    query, key = randoms(seed, 2, 6)
    products = torch.view_as_complex(query.view(3, 2)) * torch.view_as_complex(key.view(3, 2)).conj()
    speeds = torch.tensor([1, 0.1, 0.01], dtype=torch.float64)
    rows = calc.positions("rope", length=5, base=1000, query=query, key=key)
    expected = [(products * torch.exp(1j * row["distance"] * speeds)).sum().real for row in rows]
    assert column(rows, "score") == close(torch.stack(expected))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("The mice aren’t in Paris; it's MICE!", {}, {"mouse": 2, "not": 1, "paris": 1}),
        ("cafe\u0301 café, 3.5 हिन्दी", {"lemmas": False}, {"café": 2, "3.5": 1, "हिन्दी": 1}),
        ("The cats won't", {"keep_stop_words": True}, {"the": 1, "cat": 1, "will": 1, "not": 1}),
        ("on chevaux", {"language": "fr"}, {"on": 1, "cheval": 1}),
    ],
)
def test_bags_of_words(text, options, expected):
    assert {row["word"]: row["count"] for row in calc.bow(text, **options)} == expected


def test_cosines_between_bags():
    rows = calc.bow(["dog bites man", "The man bites the dog", "dogs, dogs, cat", "the"], cosines=True)
    assert column(rows, "cosine") == approx([1, 2 / 15**0.5, 2 / 15**0.5, None, None, None])
    assert (rows[2]["a"], rows[2]["b"]) == ("The man bites the dog", "dogs, dogs, cat")
    assert "text 4: no words are left" in rows.notes[0]


def test_the_classifier_is_the_best_regularised_layer():
    draw = random.Random(0)
    counts = torch.tensor([[draw.choice([0, 0, 0, 1, 3]) for _ in range(12)] for _ in range(40)], dtype=torch.float64)
    labels = [draw.randrange(3) for _ in counts]
    texts = [" ".join(f"w{word} " * int(count) for word, count in enumerate(row)) for row in counts]

    def gradient(flat):
        layer = flat.view(13, 3)  # the last row is the bias
        errors = torch.softmax(counts @ layer[:12] + layer[12], 1) - F.one_hot(torch.tensor(labels))
        return torch.cat([counts.T @ errors + 0.1 * layer[:12], errors.sum(0, keepdim=True)]).flatten()

    flat = torch.zeros(39, dtype=torch.float64)
    for _ in range(8):  # Newton's method
        flat -= torch.linalg.pinv(torch.autograd.functional.jacobian(gradient, flat), rtol=1e-10) @ gradient(flat)
    expected = torch.softmax(counts @ flat.view(13, 3)[:12] + flat[-3:], 1)
    rows = calc.classify(texts, examples=[(text, str(label)) for text, label in zip(texts, labels, strict=True)])
    assert len(rows) == 120
    assert column(rows, "prob") == approx(
        [expected[row["input"] - 1, int(row["label"])].item() for row in rows], abs=1e-5
    )


def test_classify_names_the_words_that_decided(cli, examples):
    table = ("-i", examples, "--column", "text", "--label", "topic")
    rows = cli.rows("calc", "classify", "Which teams scored?", *table)
    assert (rows[0]["label"], rows[0]["words"], rows[1]["words"]) == ("sport", "team score", "")
    assert sum(column(rows, "prob")) == approx(1)
    piped = cli("calc", "classify", *table, "-n", 1, "--get", "label", stdin="bank shares\n\nsalt soup\nzebra\n")
    assert piped.out == "money\n\nfood\nsport\n"
    assert "input 4: no example has any" in piped.err
    assert "is an input" in cli.error("calc", "classify", "x", *table, "-o", examples)


def test_untidy_examples(cli, tmp_path):
    path = tmp_path / "examples.csv"
    path.write_bytes(
        "\ufeffMy notes\r\nText;Label\r\ngoal; café\r\ngoal;cafe\u0301\r\nbank;Café.\r\nlost;\r\n".encode()
    )
    run = cli("calc", "classify", "goal", "-i", path, "--get", "label")
    assert run.out == "café\nCafé.\n"
    assert "line 6 has no label" in run.err
    assert "count as two labels" in run.err
    path.write_text("text,label\ngoal,sport\nbank, again,money\n")
    assert "line 3: the row has 3 cells" in cli.error("calc", "classify", "goal", "-i", path)


def test_numbers_as_people_type_them(cli):
    assert reading.vector("[−1, 1/4, 90%, 15.6T,]", "x") == [-1, 0.25, 0.9, 15.6e12]
    for typed in (["1,2; 3,4"], ["1 2", "3 4"], ["[[1, 2],\n [3, 4]]"], ["1,2\r\n3,4\n"]):
        assert reading.matrix(typed, "x") == [[1, 2], [3, 4]]
    for typed in ("0,5 1,5", "0,5\n1,5", "1,,2", "1/0", "two"):
        with pytest.raises(Error):
            reading.vector(typed, "x")
    for arguments in (["-1e2", "-.5", "-T", "2"], ["-1e2", "--temperature=2", "-.5"]):
        assert cli("calc", "softmax", *arguments, "--get", "logit,temperature").out == "-100.0\t2.0\n-0.5\t2.0\n"
    assert column(cli.rows("calc", "cosine", "-1,0", "1,0"), "cosine") == [-1]
    piped = json.loads(cli("calc", "softmax", "-f", "json", stdin="-1\n-1\n").out)
    assert column(piped["rows"], "prob") == [0.5, 0.5]
    assert piped["meta"]["settings"] == {"calculation": "softmax", "logits": [-1, -1], "temperature": 1}
    assert "no option --lemma " in cli.error("calc", "bow", "cats", "--lemma")


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("softmax", [[]], "at least one"),
        ("softmax", [[1, math.nan]], "not nan"),
        ("softmax", [[1], -1], "-T must be"),
        ("loss", [[0]], "infinite"),
        ("loss", [[2]], "softmax first"),
        ("neuron", [[1, 2], [1]], "one for each input"),
        ("neuron", [[1], [[1], [2]], [1, 2, 3]], "one for each neuron"),
        ("mlp", [[1], [[1], [2]], [[1]]], "first layer"),
        ("norm", [[0.1] * 3, "layer", 1, 0, 0], "no spread"),
        ("cosine", [[[1, 2]]], "2 to 100 vectors"),
        ("cosine", [[[1, 2], [1]]], "length 1"),
        ("cosine", [[[1, 2], [0, 0]]], "no direction"),
        ("attention", [[[1]], [[1], [2]], [[1]]], "needs a value"),
        ("attention", [[[1], [2]], [[1]], [[1]]], "--no-causal"),
        ("positions", ["rope", 8, 3], "pairs"),
        ("positions", ["rope", 10**6], "--length"),
        ("compute", [], "one or two"),
    ],
)
def test_refusals(name, arguments, reason):
    with pytest.raises(Error, match=reason):
        getattr(calc, name)(*arguments)


def test_nothing_slow_is_imported(cli):
    imported = cli("calc", "softmax", 1, 2, "-f", "table", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "msgspec" in names
    assert not names & {"torch", "numpy", "typer", "simplemma", "tokenizers"}


PICTURES = [
    (["softmax", 2, 1, 0.1, -1, 2, "-T", 1, "-T", 0], "38.95%"),
    (["softmax", *range(51), -1e3], "1e-20%"),
    (["loss", 0.9, 0.01], "0.1054 + 4.6052"),
    (["neuron", "--inputs", "1,0.5,-1", "--weights", "0.8,-0.2,0.4", "--bias", 0.1], "relu(0.4) = 0.4"),
    (["mlp", "--activation", "none"], "1.8×1 + (-1)×0.5 + (-1.4)×(-1) + (-0.3) = 2.4"),
    (["norm", 2, 4, -1, 7, "--gain", 2], "2.744"),
    (["cosine", "1,2,3", "2,4,5", "1,0,0"], "arccos 0.9960 = 5.1°"),
    (["attention"], "−∞ 0%"),
    (["positions", "--length", 100, "--width", 512], "One position in 2"),
    (["positions", "--kind", "rope"], "1 30.627 30.627"),
    (["compute", "--params", "405B", "--tokens", "15.6T"], "405 billion"),
    (["bow", "A cat does cat things 鬱"], "cat 2"),
    (["bow", "cat \x1b[2J", "cat dog"], "cat \\x1b[2J"),
    (["bow", *(f"cat w{n}" for n in range(9)), "the"], "Cosines"),
    (["classify", "The team scored at the zoo", "--label", "topic", "-i"], "a weight: zoo"),
]


@pytest.mark.parametrize(("arguments", "expected"), PICTURES)
@pytest.mark.parametrize("columns", [30, 80])
def test_pictures_fit_and_show_the_working(cli, examples, arguments, expected, columns):
    arguments = [*arguments, examples] if arguments[-1] == "-i" else arguments
    drawn = cli("calc", *arguments, "-f", "table", env={"COLUMNS": str(columns)}).out
    assert max(map(cell_len, drawn.splitlines())) <= columns
    assert expected in " ".join(drawn.split())


def test_the_attention_view_adds_up_what_it_leaves_out():
    keys = [vector_formulas.Key(f"k{n}", [1.0] * 64, [float(n)], dot=8, weight=0.05, bias=-1) for n in range(20)]
    drawn = vector_formulas.attention("q", [1.0] * 64, keys, [9.5], Canvas(80, False), scale=0.125, softcap=2)
    lines = ["".join(span.text for span in spans).replace("│", "").split() for spans in drawn]
    assert ["k0", "8", "1", "0.924", "-0.0758", "5.00%", "█" * 24] in lines  # 2 × tanh(1 / 2) = 0.924
    assert ["8", "others", "40.00%"] in lines
    assert lines[-2:] == [["8", "others", "6.20"], ["output", "9.50"]]
