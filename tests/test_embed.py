"""`embed`: rows of the matrix, their neighbours, plots, positions, and vectors in context."""

import json
import shutil
from pathlib import Path

import encoders
import numpy as np
import pytest
import stock
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from llmscope import Error, embed
from llmscope.core.geometry import highest
from llmscope.views.drawing.lines import Canvas, width_of
from llmscope.views.drawing.scatter import Dot, Scatter

WORDS = ["cat", "dog", "horse", "red", "green", "blue", "Paris", "unscrewing"]
TEXTS = ["the cat sat on the other mat, thinking", "a mat."]


def stored(name, ending):
    with safe_open(Path(stock.folder(name), "model.safetensors"), "pt") as tensors:
        [key] = [key for key in tensors.keys() if key.endswith(ending)]  # noqa: SIM118
        return tensors.get_tensor(key)


@pytest.fixture(scope="module")
def wte(gpt2):
    return stored(gpt2, "wte.weight")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return encoders.build(tmp_path_factory.mktemp("bert"))


def test_a_word_is_taken_as_it_stands_in_running_text(wte):
    [spaced], [exact] = embed("Paris"), embed("Paris", exact=True)
    assert list(spaced) == ["input", "model", "text", "ids", "norm", "vector"]
    assert (spaced["ids"], exact["ids"]) == ([6342], stock.ids(stock.GPT2, "Paris"))
    assert spaced["vector"] == wte[6342].tolist()
    assert spaced["norm"] == pytest.approx(float(wte[6342].norm()))


def test_all_the_pieces_of_a_word_are_averaged_and_it_says_so(wte):
    rows = embed("unscrewing unscrewing unsc")
    ids = stock.ids(stock.GPT2, " unscrewing unscrewing unsc")
    assert rows[0]["ids"] == ids
    assert rows[0]["vector"] == pytest.approx(wte[ids].mean(0).tolist(), abs=1e-7)
    assert "7 tokens were averaged: ' unsc' 'rew' 'ing'" in rows.notes[0]


def test_bfloat16_rows_are_exact(real):
    table = stored(real(stock.SMOLLM2), "embed_tokens.weight")
    [row] = embed("cat", model=stock.SMOLLM2)
    assert table.dtype == torch.bfloat16
    assert row["vector"] == table[row["ids"][0]].float().tolist()


def test_arrays_keep_their_rows_in_order(cli, wte, tmp_path):
    expected = wte[stock.ids(stock.GPT2, " cat dog")].numpy()
    cli("embed", "cat", "dog", "-o", tmp_path / "v.safetensors")
    with safe_open(tmp_path / "v.safetensors", "numpy") as saved:
        assert np.array_equal(saved.get_tensor("vectors"), expected)
        assert json.loads(saved.metadata()["texts"]) == ["cat", "dog"]
    cli("embed", "--column", "w", "-o", tmp_path / "v.npy", stdin="w,n\ncat,1\n,2\ndog,3\n")
    matrix = np.load(tmp_path / "v.npy")
    assert matrix.dtype == np.float32
    assert np.array_equal(matrix[[0, 2]], expected)
    assert np.isnan(matrix[1]).all()
    assert "holds vectors" in cli.error("embed", "cat", "--neighbors", "-o", tmp_path / "n.npy")


@pytest.mark.parametrize(
    "arguments",
    [
        ["embed", "cat", "--neighbors", "-m", stock.MINILM],
        ["embed", "cat", "dog", "car", "--plot"],
        ["embed", "--positions"],
        ["similarity", "hot", "cold", "--explain"],
        ["similarity", "--analogy", "king - man + woman"],
    ],
)
def test_look_ups_never_import_torch(cli, real, gpt2, arguments):
    real(stock.MINILM)
    run = cli(*arguments, "--no-worker", "--get", "model", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in run.err.splitlines()}
    assert run.out
    assert "safetensors" in imported
    assert not imported & {"torch", "transformers"}


def test_neighbours_are_the_nearest_rows_but_the_words_own(wte):
    rows = embed(["cat", "unscrewing"], neighbors=True, top=8)
    assert list(rows[0]) == ["input", "model", "text", "rank", "id", "token", "cosine"]
    for word, found in (("cat", rows[:8]), ("unscrewing", rows[8:])):
        own = stock.ids(stock.GPT2, f" {word}")
        cosines = torch.cosine_similarity(wte, wte[own].mean(0), dim=1)
        cosines[own] = -1
        assert [row["id"] for row in found] == cosines.topk(8).indices.tolist()
        assert [row["cosine"] for row in found] == pytest.approx(cosines.topk(8).values.tolist(), abs=1e-5)
    assert [(row["rank"], row["token"]) for row in rows[:2]] == [(1, " Cat"), (2, " cats")]


def test_a_row_with_no_token_is_never_a_neighbour(real):
    rows = embed("cat", model=real(stock.PYTHIA), neighbors=True, top=0)
    tokens = set(stock.tokenizer(stock.PYTHIA).get_vocab().values())
    assert len(tokens) < 50_304
    assert {row["id"] for row in rows} == tokens - set(stock.ids(stock.PYTHIA, " cat"))


def test_a_row_of_zeros_has_no_direction(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    [id] = stock.ids(tiny_model(), " the")
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][id] = 0
    save_file(weights, folder / "model.safetensors")
    assert id not in [row["id"] for row in embed("cat", model=folder, neighbors=True, top=0)]
    with pytest.raises(Error, match="all zeros"):
        embed("the", model=folder, neighbors=True)


@given(st.lists(st.sampled_from([-1.0, 0.0, 0.25, 0.5, np.nan]), min_size=1), st.integers(0, 12))
def test_the_highest_are_those_of_a_plain_sort(values, count):
    known = sorted((at for at, value in enumerate(values) if value == value), key=lambda at: -values[at])
    assert highest(np.array(values), count) == known[: count or None]


def test_a_plot_is_the_first_two_principal_components(wte):
    rows = embed(WORDS, plot=True)
    vectors = torch.stack([wte[row["ids"]].mean(0) for row in rows]).double()
    centred = vectors - vectors.mean(0)
    variances, directions = torch.linalg.eigh(centred @ centred.T)
    for field, nth in (("x", -1), ("y", -2)):
        found, expected = (
            torch.tensor([row[field] for row in rows]).double(),
            directions[:, nth] * variances[nth].sqrt(),
        )
        assert torch.allclose(found, expected * (found @ expected).sign(), atol=1e-5)
    assert [row["y"] for row in embed(["cat", "dog"], plot=True)] == [0, 0]
    assert [(row["x"], row["y"]) for row in embed(["cat", "cat"], plot=True)] == [(0, 0), (0, 0)]


@given(
    st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9), st.sampled_from(["a", "鬱", "a-long-one"])), min_size=1),
    st.integers(10, 140),
)
def test_a_scatter_fits_and_counts_the_labels_that_it_leaves_out(points, width):
    scatter = Scatter([Dot(*point) for point in points], Canvas(width, colour=False))
    lines = list(scatter.draw())
    [size] = set(map(width_of, lines))
    assert size <= width
    written = sum(span.text in ("a", "鬱", "a-long-one") for spans in lines for span in spans)
    assert written + scatter.unlabelled == len(points)


def test_positions_are_the_models_own(gpt2):
    rows = embed("", positions=True)
    assert [row["position"] for row in rows] == list(range(1024))
    assert torch.equal(torch.tensor([row["vector"] for row in rows]), stored(gpt2, "wpe.weight"))


@pytest.mark.parametrize("architecture", ["opt", "gpt_neo", *encoders.ENCODERS])
def test_positions_start_at_the_row_that_a_first_token_gets(architecture, tiny_model, tmp_path):
    is_encoder = architecture in encoders.ENCODERS
    model = encoders.build(tmp_path, architecture, max_shard_size="20KB") if is_encoder else tiny_model(architecture)
    [table] = [
        module
        for name, module in encoders.model(model).named_modules()
        if name.endswith(("wpe", "position_embeddings", "embed_positions"))
    ]
    rows, added = embed("", model=model, positions=True), []
    with table.register_forward_hook(lambda _, inputs, output: added.append(output)):
        encoders.states(model, [5] * len(rows))
    assert [row["vector"] for row in rows] == added[0].flatten(0, -2).tolist()


def test_a_pickled_checkpoint_gives_the_same(tiny_model, tmp_path):
    original = tiny_model("gpt2")
    pickled = shutil.copytree(original, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_file(Path(original, "model.safetensors")), pickled / "pytorch_model.bin")
    for text, field, mode in (("", "vector", "positions"), ("the", "cosine", "neighbors")):
        first, second = (
            [row[field] for row in embed(text, model=each, **{mode: True})] for each in (original, pickled)
        )
        assert first == second


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_a_model_without_position_vectors_says_so(architecture, tiny_model):
    with pytest.raises(Error, match="no learned position vectors"):
        embed("", model=tiny_model(architecture), positions=True)


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, *encoders.ENCODERS])
def test_a_layers_vector_is_the_models_hidden_state(architecture, tiny_model, tmp_path):
    is_encoder = architecture in encoders.ENCODERS
    model = encoders.build(tmp_path, architecture) if is_encoder else tiny_model(architecture)
    words, texts = embed(TEXTS, model=model, layer=0, word="mat"), embed(TEXTS, model=model, layer=-2)
    for text, word, whole in zip(TEXTS, words, texts, strict=True):
        encoding, start = stock.tokenizer(model).encode(text), text.index("mat")
        # Mamba's hidden states do not begin with the embeddings.
        state = encoders.states(model, encoding.ids)[architecture != "mamba"]
        own = [at for at, (left, right) in enumerate(encoding.offsets) if left < start + 3 and start < right]
        assert (word["ids"], word["layer"], whole["layer"]) == ([encoding.ids[at] for at in own], 0, 0)
        assert word["vector"] == pytest.approx(state[own].mean(0).tolist(), abs=1e-4)
        assert whole["vector"] == pytest.approx((state[1:-1] if is_encoder else state).mean(0).tolist(), abs=1e-4)


def test_positions_words_and_start_tokens_in_context(tiny_model, encoder):
    ids = stock.ids(encoder, TEXTS[0])
    first, last = embed([TEXTS[0]] * 2, model=encoder, layer=-1, word=["@0", "@-1"])
    state = encoders.states(encoder, ids)[-1]
    assert first["vector"] + last["vector"] == pytest.approx(state[[0, -1]].flatten().tolist(), abs=1e-4)

    model = tiny_model()
    plain, started = embed("the", model=model, layer=0), embed("the", model=model, layer=0, bos=True)
    [id] = stock.ids(model, " the")
    assert started[0]["vector"] == pytest.approx(encoders.states(model, [0, id])[1][1].tolist(), abs=1e-4)
    assert (plain[0]["ids"], started.notes) == ([id], [])
    assert "--bos" in plain.notes[0]


def test_neighbours_of_a_vector_in_context(encoder):
    [own] = embed(TEXTS[0], model=encoder, layer=0, word="sat")
    [row] = embed(TEXTS[0], model=encoder, layer=0, word="sat", neighbors=True, top=1)
    tokens = encoders.table(encoder)[: stock.tokenizer(encoder).get_vocab_size()]
    assert row["id"] == torch.cosine_similarity(tokens, torch.tensor(own["vector"]), dim=1).argmax()


@pytest.mark.parametrize(
    ("text", "options", "problem"),
    [
        ("the cat and the dog", {"layer": 0, "word": "the"}, "occurs 2 times"),
        ("the cat", {"layer": 0, "word": "ca"}, "not a word"),
        ("the cat", {"layer": 2}, "from 0 to 1"),
        ("", {"layer": 0}, "no tokens"),
        ("z" * 70, {"layer": 0}, "at most 64"),
        ("cat", {"plot": True}, "at least two"),
        ("cat", {"positions": True}, "Give none"),
    ],
)
def test_what_cannot_be_answered(encoder, text, options, problem):
    with pytest.raises(Error, match=problem):
        embed(text, model=encoder, **options)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"word": "a"}, "Add --layer"),
        ({"bos": True}, "Add --layer"),
        ({"layer": 0, "word": " "}, "cannot be empty"),
        ({"layer": "all"}, "one --layer"),
        ({"layer": 0, "static": True}, "--static"),
        ({"neighbors": True, "plot": True}, "Choose one"),
        ({"positions": True, "layer": 0}, "reads no text"),
        ({"top": -1}, "--top"),
    ],
)
def test_options_are_checked_before_a_model_is_looked_for(options, problem):
    with pytest.raises(Error, match=problem):
        embed("a", model="./no-such-model", **options)


@pytest.mark.parametrize("columns", [30, 80])
@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["cat", "[red]\x1b"], ["␣cat", "id 3797", "\\x1b"]),
        (["cat", "--neighbors"], ["␣cats", "0.6934"]),
        ([*WORDS, "--plot"], ["␣Paris", "PCA"]),
        (["--positions"], ["1,024 position vectors", "724"]),
    ],
)
def test_pictures_fit(cli, gpt2, arguments, shown, columns):
    lines = [line for line in cli.screen("embed", *arguments, columns=columns) if not line.startswith("note:")]
    assert max(map(cell_len, lines)) <= columns
    assert all(any(part in line for line in lines) for part in shown)
