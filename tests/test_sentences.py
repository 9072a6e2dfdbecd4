"""Sentence-embedding models: their own vectors, their length limit and their files."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import encoders
import huggingface_hub
import pytest
import stock
import torch
from torch.nn.functional import normalize

from llmscope import Error, embed, similarity
from llmscope.core.download import download

SENTENCES = ["The cat sits on the mat.", "A kitten rests on a rug.", "Stocks fell sharply on Monday", "Go."]
MEAN = ("Pooling", {"pooling_mode_mean_tokens": True})


@pytest.fixture(scope="module")
def minilm(real):
    return real(stock.MINILM)


def test_minilm_gives_the_numbers_of_sentence_transformers(minilm):
    """These came from sentence-transformers 6.3.0."""
    assert embed(SENTENCES[0], model=minilm)[0]["vector"][:4] == pytest.approx(
        [0.1341771, -0.0329003, -0.0248038, 0.0414390], abs=1e-6
    )
    cosines = [row["cosine"] for row in similarity(SENTENCES[:3], model=minilm)]
    assert cosines == pytest.approx([0.6494087, 0.0661618, 0.0778520], abs=1e-6)


def test_a_batch_gives_each_text_its_own_mean(minilm):
    for text, row in zip(SENTENCES, embed(SENTENCES, model=minilm), strict=True):
        assert row["ids"] == stock.ids(minilm, text)
        expected = normalize(encoders.states(minilm, row["ids"])[-1].mean(0), dim=0)
        assert row["vector"] == pytest.approx(expected.tolist(), abs=1e-5)


def test_static_reads_the_matrix_instead(minilm):
    [row] = embed("cat", model=minilm, static=True)
    assert row["vector"] == encoders.table(minilm)[row["ids"][0]].tolist()


def test_nothing_is_cut_silently_at_the_models_limit(minilm):
    assert len(embed("word " * 254, model=minilm)[0]["ids"]) == 256  # not the tokenizer's stored 128
    with pytest.raises(Error, match=r"257 tokens and .* at most 256"):
        embed("word " * 255, model=minilm)
    rows = embed("cat " * 10 + "word " * 254, model=minilm, truncate=True)
    assert rows[0]["ids"] == stock.ids(minilm, "word " * 254)
    assert "10 tokens were dropped" in rows.notes[0]


def test_every_pooling_then_dense_layers(tmp_path):
    modes = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
    model = encoders.build(tmp_path)
    weight, bias, square = torch.randn(8, 6 * 32) / 20, torch.randn(8), torch.randn(8, 8)
    linear = {"activation_function": "torch.nn.modules.linear.Identity", "use_residual": True}
    encoders.add_modules(
        model,
        ("Pooling", {"pooling_mode": modes}),
        ("Dense", {}, {"linear.weight": weight, "linear.bias": bias}),
        ("Normalize", {}),
        ("Dense", linear, {"linear.weight": square}),
        do_lower_case=True,
    )
    whole = {"prompts": {"query": "The hat: "}, "default_prompt_name": "query", "truncate_dim": 5}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(whole))
    for text, row in zip(SENTENCES, embed(SENTENCES, model=model), strict=True):
        states = encoders.states(model, stock.ids(model, f"the hat: {text.lower()}"))[-1]
        count, total = len(states), states.sum(0)
        weighted = sum(nth * state for nth, state in enumerate(states, 1)) / (count * (count + 1) / 2)
        pooled = torch.cat([states[-1], states[0], states.max(0).values, total / count, total / count**0.5, weighted])
        unit = normalize((weight @ pooled + bias).tanh(), dim=0)
        assert row["vector"] == pytest.approx((square @ unit + unit)[:5].tolist(), abs=1e-4)


def test_a_language_model_can_be_a_sentence_model(tiny_model, tmp_path):
    model = encoders.add_modules(
        shutil.copytree(tiny_model("qwen3"), tmp_path / "model"), ("Pooling", {"pooling_mode_lasttoken": True})
    )
    for text, row in zip(SENTENCES, embed(SENTENCES, model=model), strict=True):
        assert row["vector"] == pytest.approx(encoders.states(model, stock.ids(model, text))[-1][-1].tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("modules", "problem"),
    [
        ([MEAN, ("LSTM", {})], "LSTM, which llmscope cannot reproduce"),
        ([("Pooling", {"pooling_mode": "median"})], "median"),
        ([MEAN, ("Dense", {"activation_function": "their_code.Swish"}, {})], "their_code.Swish"),
        ([MEAN, ("Normalize", {"module_input_name": "token_embeddings"})], "each token"),
        ([MEAN, ("Dense", {})], "has no 2_Dense/model.safetensors"),
        ([MEAN, ("Dense", {}, {"other": torch.ones(1)})], "cannot be read"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, modules, problem):
    model = encoders.add_modules(encoders.build(tmp_path), *modules)
    with pytest.raises(Error, match=problem):
        embed("the cat", model=model)
    assert embed("the", model=model, static=True)[0]["ids"] == stock.ids(model, " the")[1:-1]


def test_its_own_files_are_downloaded_with_it(tmp_path, monkeypatch):
    folder = Path(encoders.add_modules(encoders.build(tmp_path), MEAN, ("Dense", {}, {"linear.weight": torch.ones(1)})))
    files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    listing = [SimpleNamespace(rfilename=file) for file in [*files, "2_Dense/pytorch_model.bin", "onnx/model.onnx"]]
    fetched = []
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: SimpleNamespace(siblings=listing))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, **__: fetched.append(file) or folder / file)

    list(download("someone/sentences", "tokenizer", offline=False))
    assert set(fetched) == {file for file in files if file.endswith(".json")}
    assert fetched[-1] == "tokenizer.json"  # which is what says that the rest is here
    list(download("someone/sentences", "weights", offline=False))
    assert set(fetched) == set(files)


def test_a_copy_cached_without_its_own_files_is_not_taken_for_a_plain_encoder(tmp_path, monkeypatch):
    encoders.build(tmp_path / "models--sentence-transformers--tiny" / "snapshots" / "main")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(Error, match="not in the cache"):
        embed("the", model="sentence-transformers/tiny", offline=True)
