import math

import numpy as np
import pytest
import stock
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import llmscope
from llmscope.core.sampling import Distribution
from llmscope.core.words import space_between
from llmscope.schema.requests import Filters

FRANCE = "The capital of France is"


def test_the_reference_values(cli, gpt2):
    rows = cli.rows("logits", FRANCE)
    assert list(rows[0]) == ["input", "model", "text", "rank", "id", "token", "logit", "prob", "cumulative", "entropy"]
    assert (len(rows), rows[0]["token"], rows[4]["token"], rows[4]["rank"]) == (10, " the", " Paris", 5)
    assert (rows[0]["prob"], rows[4]["prob"]) == (pytest.approx(0.0846, abs=5e-5), pytest.approx(0.03224, abs=1e-5))
    assert rows[4]["cumulative"] == pytest.approx(sum(row["prob"] for row in rows[:5]))
    prob, rank = cli("logits", FRANCE, "--target", "Paris", "--get", "prob,rank").out.split()
    assert (float(prob), rank) == (pytest.approx(rows[4]["prob"]), "5")
    assert "50,252 others 75.67%" in " ".join(" ".join(cli.screen("logits", FRANCE, "-n", 5)).split())


def test_targets_follow_the_chain_rule_and_share_their_total(gpt2):
    rows = llmscope.logits([FRANCE, "I live in"], model=gpt2, target=["New York City", "Paris", "unscrewing"])
    for row in rows:
        prompt = stock.ids(gpt2, row["text"])
        assert row["ids"] == stock.ids(gpt2, " " + row["target"])
        expected = -sum(stock.losses(gpt2, prompt + row["ids"])[len(prompt) - 1 :])
        assert row["logprob"] == pytest.approx(expected, abs=stock.TOLERANCE)
        assert (row["rank"] is None) == (len(row["ids"]) > 1)
        assert row["share"] == pytest.approx(row["prob"] / sum(r["prob"] for r in rows if r["input"] == row["input"]))


@pytest.mark.parametrize(
    ("before", "word", "joined"),
    [
        *(("is", "Paris", "is Paris"), ("is ", "Paris", "is Paris"), ("is", " Paris", "is Paris")),
        *(("is\n", "Paris", "is\nParis"), ("is", ".", "is."), ("it", "'s", "it's"), ("is", ")", "is)")),
        *(("is (", "Paris", "is (Paris"), ('said "', "Paris", 'said "Paris'), ("“", "Paris", "“Paris")),
        *(('said "no"', "then", 'said "no" then'), ("the dogs'", "bowl", "the dogs' bowl"), ("is", "(", "is (")),
        *(
            ("首都是", "巴黎", "首都是巴黎"),
            ("수도는", "파리", "수도는 파리"),
            ("is", "-5", "is -5"),
            ("is", "$5", "is $5"),
        ),
    ],
)
def test_a_word_is_joined_as_in_running_text(before, word, joined):
    assert before + space_between(before, word) + word == joined


def test_a_target_is_taken_as_typed_when_exact_even_by_a_tokenizer_that_adds_a_space(tiny_model):
    model = tiny_model(spaced=True)
    library = stock.tokenizer(model)
    for options, expected in [({}, "▁the"), ({"exact": True}, "the")]:
        [row] = llmscope.logits("on", model=model, target="the", **options)
        assert "".join(map(library.id_to_token, row["ids"])) == expected


def test_temperatures(gpt2):
    rows = llmscope.logits(FRANCE, model=gpt2, temperature=[0, 0.5, 2], top=2)
    assert [row["temperature"] for row in rows] == [0, 0, 0.5, 0.5, 2, 2]
    assert [(row["prob"], row["entropy"]) for row in rows[:2]] == [(1, 0), (0, 0)]
    logprobs = stock.logprobs(gpt2, stock.ids(gpt2, FRANCE))[-1]
    for row in rows[2:]:
        assert row["prob"] == pytest.approx((logprobs / row["temperature"]).softmax(-1)[row["id"]].item(), rel=1e-3)
    [bits], [nats] = (llmscope.logits(FRANCE, model=gpt2, top=1, bits=bits) for bits in (True, False))
    assert bits["entropy"] == pytest.approx(nats["entropy"] / math.log(2))


@given(
    seed=st.integers(0, 1000),
    temperature=st.floats(0.2, 3),
    top_k=st.none() | st.integers(1, 60),
    top_p=st.none() | st.floats(0.01, 0.99),
    min_p=st.none() | st.floats(0.001, 0.99),
)
def test_filters_are_those_of_transformers(seed, temperature, top_k, top_p, min_p):
    logits = np.random.default_rng(seed).normal(0, 3, 50)
    scores = torch.tensor(logits)[None] / temperature
    for name, value in {"TopK": top_k, "TopP": top_p, "MinP": min_p}.items():
        scores = scores if value is None else getattr(transformers, f"{name}LogitsWarper")(value)(None, scores)
    sampled = Distribution(logits, temperature, Filters(top_k, top_p, min_p)).sampled
    assert sampled == pytest.approx(scores.softmax(-1)[0].numpy(), abs=1e-12)


def test_ties_go_to_the_lower_id():
    distribution = Distribution(np.array([1.0, 3.0, 3.0, -np.inf, 3.0]), 1, Filters(top_k=2))
    assert distribution.top(4).tolist() == [1, 2, 4, 0]
    assert [distribution.rank(id) for id in range(5)] == [4, 1, 2, 5, 3]
    assert distribution.sampled.tolist() == [0, 0.5, 0.5, 0, 0]
    assert math.isfinite(distribution.entropy)


def test_each_predicts_after_every_token(tiny_model):
    model, text = tiny_model(), "the cat sat"
    ids, tokens = stock.ids(model, text), [row["token"] for row in llmscope.tokenize(text, model=model)]
    rows = llmscope.logits(text, model=model, each=True, top=1)
    assert [row["id"] for row in rows] == stock.logprobs(model, ids).argmax(-1).tolist()
    assert [(row["position"], row["next_token"]) for row in rows] == list(enumerate([*tokens[1:], None]))
    for row in llmscope.logits(text, model=model, each=True, target=["zebra", "the"]):
        read = ids[: row["position"] + 1]
        expected = -sum(stock.losses(model, read + row["ids"])[len(read) - 1 :])
        assert row["logprob"] == pytest.approx(expected, abs=stock.TOLERANCE)


def test_rows_with_no_token_are_in_the_softmax_and_labelled(real):
    rows = llmscope.logits("Hello", model=real(stock.PYTHIA), top=0)
    assert len(rows) == 50_304
    assert rows[-1]["cumulative"] == pytest.approx(1)
    assert next(row["token"] for row in rows if row["id"] == 50_300) == "<no token 50300>"


def test_kl_is_from_the_first_model_and_only_over_one_vocabulary(tiny_model):
    first, second, other = tiny_model("llama"), tiny_model("gpt2"), tiny_model(spaced=True)
    rows = llmscope.logits(["the cat", "a dog ate"], model=[first, second, other], top=1)
    assert [(row["input"], row["model"]) for row in rows] == [(n, m) for n in (1, 2) for m in (first, second, other)]
    p, q = (stock.logprobs(model, stock.ids(model, "a dog ate"))[-1] for model in (first, second))
    assert [row["kl"] for row in rows[3:]] == [0, pytest.approx(float((p.exp() * (p - q)).sum()), abs=1e-4), None]


def test_explain_shows_working_that_gives_the_probability(cli, gpt2):
    for row in cli.rows("logits", FRANCE, "--explain", "-T", 0.7):
        assert math.exp(row["scaled"]) / row["exp_sum"] == pytest.approx(row["prob"])
    screen = [line.split()[:6] for line in cli.screen("logits", FRANCE, "--explain")]
    assert ["␣now", "-100.818", "-100.818", "-0.568", "0.5668", "4.79%"] in screen


def test_a_long_prompt_is_refused_or_keeps_its_start_token_and_its_end(tiny_model):
    model, text = tiny_model(spaced=True), "the cat sat on a mat " * 30 + "then"
    ids = stock.ids(model, text)
    with pytest.raises(llmscope.Error, match=f"{len(ids)} tokens .* at most {tiny.CONTEXT}"):
        llmscope.logits(text, model=model)
    kept = ids[:1] + ids[1 - tiny.CONTEXT :]
    rows = llmscope.logits(text, model=model, truncate=True, top=1)
    assert math.log(rows[0]["prob"]) == pytest.approx(stock.logprobs(model, kept)[-1].max().item(), abs=stock.TOLERANCE)
    assert "dropped" in rows.notes[0]
    assert [row["id"] for row in llmscope.tokenize(text, model=model, truncate=True)] == kept


def test_a_pass_for_each_token_of_a_long_text_is_refused(gpt2):
    with pytest.raises(llmscope.Error, match="at most 256"):
        llmscope.logits("a " * 300, model=gpt2, each=True, target="New York")
