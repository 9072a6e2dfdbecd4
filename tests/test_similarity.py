"""`similarity`: cosines of words, analogies, layers, pairs and their explanation."""

import math
from itertools import combinations
from pathlib import Path

import encoders
import pytest
import stock
import torch
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from safetensors import safe_open

from llmscope import Error, similarity
from llmscope.analysis.neighbors import signed_words

BANKS = ["We sat on the river bank.", "She got a loan from the bank today", "The bank raised its rates"]


@pytest.fixture(scope="module")
def wte(gpt2):
    with safe_open(Path(stock.folder(gpt2), "model.safetensors"), "pt") as tensors:
        return tensors.get_tensor("wte.weight")


def word(wte, text):
    return wte[stock.ids(stock.GPT2, f" {text}")].mean(0)


def test_the_articles_values(cli, gpt2):
    assert float(cli("similarity", "hot", "cold", "--get", "cosine").out) == pytest.approx(0.5687, abs=5e-5)
    assert float(cli("similarity", "hello", "cat", "--get", "cosine").out) == pytest.approx(0.2026, abs=5e-5)
    best = cli.rows("similarity", "--analogy", "king - man + woman")[0]
    assert (best["rank"], best["token"], round(best["cosine"], 3)) == (1, " queen", 0.709)
    assert cli.rows("similarity", "--analogy", "king", "-", "man", "+", "woman")[0] == best


def test_each_unordered_pair_is_a_row_and_every_piece_counts(wte):
    words = ["unscrewing", "opening", "cat", "unsc"]
    rows = similarity(words)
    assert list(rows[0]) == ["model", "a", "b", "cosine"]
    assert [(row["a"], row["b"]) for row in rows] == list(combinations(words, 2))
    expected = [encoders.cosine(word(wte, a), word(wte, b)) for a, b in combinations(words, 2)]
    assert [row["cosine"] for row in rows] == pytest.approx(expected, abs=1e-6)
    assert "' unsc' 'rew' 'ing'" in rows.notes[0]


def test_an_analogy_leaves_out_its_words(wte):
    rows = similarity("Paris − France + Italy", analogy=True, top=5)
    cosines = torch.cosine_similarity(wte, word(wte, "Paris") - word(wte, "France") + word(wte, "Italy"), dim=1)
    cosines[stock.ids(stock.GPT2, " Paris France Italy")] = -1
    assert [row["id"] for row in rows] == cosines.topk(5).indices.tolist()
    assert [row["cosine"] for row in rows] == pytest.approx(cosines.topk(5).values.tolist(), abs=1e-5)


@given(st.lists(st.tuples(st.sampled_from([1, -1]), st.sampled_from(["a", "e-mail", "C++", "New York"])), min_size=2))
def test_a_written_sum_is_read_back(terms):
    text = " ".join(f"{'+' if sign > 0 else '-'} {each}" for sign, each in terms).removeprefix("+ ")
    assert signed_words(text) == terms


def test_signs_need_no_spaces():
    assert signed_words("king-man+woman") == [(1, "king"), (-1, "man"), (1, "woman")]


def test_a_word_through_the_layers_of_an_encoder(real):
    model = real(stock.MINILM)
    bank = stock.tokenizer(model).token_to_id("bank")
    states = [[state[ids.index(bank)] for state in encoders.states(model, ids)[1:]] for ids in map(_minilm_ids, BANKS)]
    rows = similarity(BANKS, model=model, layer="all", word="bank")
    assert [row["layer"] for row in rows] == list(range(6)) * 3
    expected = [encoders.cosine(*pair) for a, b in combinations(states, 2) for pair in zip(a, b, strict=True)]
    assert [row["cosine"] for row in rows] == pytest.approx(expected, abs=1e-5)
    river_loan, _, loan_rates = (row["cosine"] for row in similarity(BANKS, model=model, layer=-1, word="bank"))
    assert river_loan == pytest.approx(expected[5], abs=1e-5)
    assert river_loan < loan_rates


def _minilm_ids(text):
    return stock.ids(stock.MINILM, text)


def test_the_last_layer_of_a_language_model_is_before_its_final_norm(tiny_model):
    model, texts, streams = tiny_model("gpt2"), ["the cat sat", "they ate the hat"], []
    with encoders.model(model).ln_f.register_forward_pre_hook(lambda _, inputs: streams.append(inputs[0][0, -1])):
        for text in texts:
            encoders.states(model, stock.ids(model, text))
    [row] = similarity(texts, model=model, layer=-1, word="@-1")
    assert (row["layer"], row["cosine"]) == (1, pytest.approx(encoders.cosine(*streams), abs=1e-5))


def test_pairs_keep_every_row_of_a_table(cli, wte):
    table = "a,other,score\nhot,cold,1\n,cat,2\ncat,,3\ncold,unscrewing,4\n"
    rows = cli.rows("similarity", "--pairs", "a,other", stdin=table)
    assert list(rows[0]) == ["input", "model", "a", "b", "cosine", "in_a", "other", "score"]
    last = encoders.cosine(word(wte, "cold"), word(wte, "unscrewing"))
    assert [row["cosine"] for row in rows] == pytest.approx([0.5687, None, None, last], abs=5e-5)
    assert [row["score"] for row in rows] == ["1", "2", "3", "4"]
    assert similarity([("hot", "cold")], pairs=True)[0]["cosine"] == rows[0]["cosine"]


def test_pairs_in_context_and_a_bad_row(cli, tiny_model):
    model, texts = tiny_model(), ["the cat sat", "the other hat"]
    arguments = ["similarity", "-m", model, "--pairs", "x,y", "--layer", "all", "--word", "cat", "--word", "hat"]
    run = cli(*arguments, "--get", "cosine", stdin=f"x,y\nthe dog,the hat\n{','.join(texts)}\n", status=2)
    assert "line 2: 'cat' is not a word" in run.err
    expected = [row["cosine"] for row in similarity(texts, model=model, layer="all", word=["cat", "hat"])]
    failed, *cosines = run.out.splitlines()
    assert (failed, list(map(float, cosines))) == ("", pytest.approx(expected, abs=1e-5))


def test_explain_gives_the_parts_and_what_random_tokens_score(wte):
    [row] = similarity(["hot", "cold"], explain=True)
    hot, cold = word(wte, "hot"), word(wte, "cold")
    expected = [float(part) for part in (hot @ cold, hot.norm(), cold.norm())]
    assert [row["dot"], row["norm_a"], row["norm_b"]] == pytest.approx(expected, abs=1e-4)
    assert row["angle"] == pytest.approx(math.degrees(math.acos(0.56866)), abs=1e-2)
    # The mean over all pairs is the squared length of the mean direction.
    units = torch.nn.functional.normalize(wte)
    assert row["random_mean"] == pytest.approx(float(units.mean(0).square().sum()), abs=0.01)
    sample = (units[:50_000:100] @ units[1:50_000:100].T).quantile(torch.tensor([0.05, 0.95]))
    assert [row["random_low"], row["random_high"]] == pytest.approx(sample.tolist(), abs=0.02)


def test_the_baseline_in_context_puts_random_tokens_in_the_words_place(tiny_model):
    model = tiny_model("gpt2")
    [row] = similarity(["the cat", "they ate the cat"], model=model, layer=0, word="cat", explain=True)
    means = []
    for before in ("the", "they ate the"):
        ids = torch.tensor([[*stock.ids(model, before), id] for id in range(2, 300)])
        states = encoders.model(model)(ids, output_hidden_states=True).hidden_states[1][:, -1].detach()
        means.append(torch.nn.functional.normalize(states).mean(0))
    assert row["random_mean"] == pytest.approx(float(means[0] @ means[1]), abs=0.04)


@pytest.mark.parametrize(
    ("texts", "options", "problem"),
    [
        (["hot"], {}, "at least two"),
        (["a", "b", "c"], {"explain": True}, "one cosine"),
        (["a", "b"], {"explain": True, "layer": "all"}, "one --layer"),
        (["a", "b", "c"], {"layer": 0, "word": ["a", "b"]}, "one for each"),
        (["a"] * 501, {"layer": "all"}, "at most 500"),
        (["a - b"], {"analogy": True, "layer": 0}, "cannot go with"),
        (["king"], {"analogy": True}, "joined by"),
        (["king - "], {"analogy": True}, "joined by"),
        (["king - king"], {"analogy": True}, "all zeros"),
    ],
)
def test_what_cannot_be_answered(gpt2, texts, options, problem):
    with pytest.raises(Error, match=problem):
        similarity(texts, **options)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--pairs", "a"], "two columns"),
        (["--pairs", "a,z"], "no column 'z'"),
        (["--pairs", "a,b", "hot"], "cannot go with texts"),
        (["--layer", "last"], "number or all"),
    ],
)
def test_flags_are_checked(cli, arguments, problem):
    assert problem in cli.error("similarity", *arguments, stdin="a,b\nhot,cold\n")


@pytest.mark.parametrize("columns", [30, 80])
def test_pictures_fit(cli, gpt2, tiny_model, tmp_path, columns):
    (tmp_path / "pairs.csv").write_text("x,y\nhot,cold\n鬱鬱鬱鬱鬱鬱鬱鬱鬱鬱,[red]\x1b\n")
    in_context = ["-m", tiny_model(), "--word", "bank", "--layer"]
    for arguments, shown in [
        (["unscrewing", "opening"], "␣unsc│rew│ing"),
        (["hot", "cold", "cat"], ".57"),
        (["hot", "cold", "--explain"], "55.3°"),
        (["--analogy", "king - man + woman"], "␣queen"),
        (["--pairs", "x,y", "-i", tmp_path / "pairs.csv"], "0.5687"),
        ([*BANKS[:2], *in_context, "all"], "layer  cosine"),
        ([*BANKS, *in_context, "all"], "2·3"),
        ([*BANKS, *in_context, "0"], "Cosines of 3 texts"),
    ]:
        lines = [line for line in cli.screen("similarity", *arguments, columns=columns) if not line.startswith("note:")]
        assert max(map(cell_len, lines)) <= columns, lines
        assert any(shown in line for line in lines), lines
