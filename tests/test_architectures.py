"""Every analysis against stock transformers, on tiny random models and on the real small ones."""

import math
from pathlib import Path

import pytest
import stock
import tiny
import torch

import llmscope
from llmscope.core.model import Model
from llmscope.schema.requests import ModelRequest
from llmscope.worker import local

TEXTS = ["the cat sat on the other mat, thinking", "Go.", "they ate nothing there"]


@pytest.fixture(params=[*tiny.ARCHITECTURES, stock.GPT2, stock.PYTHIA, stock.SMOLLM2])
def model(request, tiny_model, real):
    return tiny_model(request.param) if request.param in tiny.ARCHITECTURES else real(request.param)


def test_loss_and_logits_are_the_models_own(model):
    by_token = llmscope.loss(TEXTS, model=model, by="token")
    by_text = llmscope.loss(TEXTS, model=model)
    top = llmscope.logits(TEXTS, model=model, top=3)
    for number, text in enumerate(TEXTS, 1):
        ids = stock.ids(model, text)
        logprobs, losses = stock.logprobs(model, ids), stock.losses(model, ids)
        # Only Pythia's logits are large enough for float32's own error to pass the tolerance.
        tolerance = stock.tolerance(model, ids) if model == stock.PYTHIA else stock.TOLERANCE
        rows = [row for row in by_token if row["input"] == number]
        assert [row["id"] for row in rows] == ids
        assert [row["loss"] for row in rows] == pytest.approx([None, *losses], abs=tolerance)
        entropies = -(logprobs.exp() * logprobs).sum(-1)
        assert [row["entropy"] for row in rows[1:]] == pytest.approx(entropies[:-1].tolist(), abs=tolerance)
        assert by_text[number - 1]["total"] == pytest.approx(sum(row["loss"] for row in rows[1:]), abs=1e-9)
        for row, before in zip(rows[1:], logprobs, strict=False):
            own = before[row["id"]]
            assert (before > own + tolerance).sum() < row["rank"] <= (before > own - tolerance).sum()
            assert before[row["expected_id"]] >= before.max() - tolerance

        rows = [row for row in top if row["input"] == number]
        assert [row["id"] for row in rows] == logprobs[-1].topk(3).indices.tolist()
        assert [math.log(row["prob"]) for row in rows] == pytest.approx(logprobs[-1].topk(3).values, abs=tolerance)
        assert rows[0]["entropy"] == pytest.approx(float(entropies[-1]), abs=tolerance)


def test_generated_ids_have_the_probability_reported(model):
    prompt = stock.ids(model, TEXTS[2])
    [greedy] = llmscope.generate(TEXTS[2], model=model, max_tokens=6)
    # Samples that stop at different steps leave the batch, and the cache has to follow.
    samples = llmscope.generate(TEXTS[2], model=model, max_tokens=6, samples=4, seed=0, stop=["e", "a"])
    for row in [greedy, *samples]:
        ids = prompt + row["ids"]
        tolerance = stock.tolerance(model, ids) if model == stock.PYTHIA else stock.TOLERANCE
        assert row["logprob"] == pytest.approx(-sum(stock.losses(model, ids)[len(prompt) - 1 :]), abs=tolerance)
    assert greedy["ids"] == stock.logprobs(model, prompt + greedy["ids"]).argmax(-1)[len(prompt) - 1 : -1].tolist()


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, *tiny.ODDITIES])
def test_padding_guessing_and_the_cache_change_no_probability(tiny_model, architecture):
    model, echo = tiny_model(architecture), "x" * 7
    options = {"model": model, "max_tokens": 12}
    batched = llmscope.generate(["the cat sat", "Go.", echo], samples=2, seed=0, stop="e", **options)
    # Among two tokens, guesses are made at nearly every step, and some are right.
    for row in [*batched, *llmscope.generate(echo, **options), *llmscope.generate(echo, top_k=2, seed=1, **options)]:
        prompt = stock.ids(model, row["text"])
        steps = [stock.logprobs(model, prompt + row["ids"][:at])[-1, id] for at, id in enumerate(row["ids"])]
        assert row["logprob"] == pytest.approx(float(sum(steps)), abs=stock.TOLERANCE)


@pytest.mark.parametrize("name", [stock.GPT2, stock.PYTHIA, stock.SMOLLM2])
def test_the_usual_models_take_every_shortcut(real, name):
    decoder = Model(real(name), ModelRequest(), Path(), local._store).network.decoder
    assert (decoder.caches, decoder.pads, decoder.rewinds) == (True, True, True)


def test_attention_is_the_models_own_and_looking_changes_nothing(model):
    if "mamba" in model:
        with pytest.raises(llmscope.Error, match="no token-by-token attention"):
            llmscope.attention("a b c d", model=model)
        return
    ids = stock.ids(model, TEXTS[0])
    with torch.no_grad():
        expected = torch.cat(stock.model(model)(torch.tensor([ids]), output_attentions=True).attentions)
    before = llmscope.logits(TEXTS[0], model=model)
    for options, weights in [
        ({"layer": 1, "head": 2}, expected[1, 2]),
        ({"layer": -1}, expected[-1].mean(0)),
        ({"head": -1}, expected[:, -1].mean(0)),
        ({}, expected.mean((0, 1))),
    ]:
        rows = llmscope.attention(TEXTS[0], model=model, **options)
        found = torch.tensor([row["weight"] for row in rows]).view(len(ids), len(ids))
        assert torch.allclose(found, weights, atol=1e-2 if model == stock.PYTHIA else 1e-4)
        assert torch.allclose(found.sum(1), torch.ones(len(ids)), atol=1e-5)
        assert not found.triu(1).any()
    assert llmscope.logits(TEXTS[0], model=model) == before


def test_embeddings_are_rows_of_the_models_matrix(model):
    [row] = llmscope.embed("the", model=model)
    assert row["ids"] == stock.ids(model, " the")
    assert row["vector"] == stock.model(model).get_input_embeddings().weight[row["ids"][0]].tolist()


def test_a_state_shaped_like_attention_is_not_taken_for_it(tiny_model):
    with pytest.raises(llmscope.Error, match="no token-by-token attention"):
        llmscope.attention("01234567", model=tiny_model("minimax"), layer=1)
