"""`--device all`: a model that is partly on disk gives the numbers of one that is not."""

import pytest
import stock

import llmscope
from llmscope.core import placement

TEXT = "the cat sat on the mat"
QUESTIONS = [
    (llmscope.logits, {}, "prob"),
    (llmscope.loss, {"by": "word"}, "loss"),
    (llmscope.generate, {"max_tokens": 4, "samples": 2, "seed": 0}, "logprob"),
    (llmscope.attention, {"layer": 1}, "weight"),
    (llmscope.attention, {"layer": 1, "head": 0, "from_": "mat", "explain": True}, "dot"),
    (llmscope.embed, {"layer": 1}, "norm"),
    (llmscope.lens, {}, "prob"),
    (llmscope.attribute, {"target": "the"}, "effect"),
    (llmscope.attribute, {"target": "the", "method": "ablate"}, "effect"),
    (llmscope.attribute, {"target": "the", "method": "gradient"}, "effect"),
    (llmscope.logits, {"top": 1}, "logit"),  # the others have left it as it was
]


@pytest.mark.parametrize(("architecture", "room"), [("gpt2", 0.1), ("llama", 0.75), ("mixtral", 0.5)])
def test_every_analysis_answers_the_same_from_disk(tiny_model, monkeypatch, tmp_path, architecture, room):
    model = tiny_model(architecture, num_hidden_layers=4)
    size = 4 * stock.model(model).num_parameters()
    rooms = placement._rooms()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(placement, "_rooms", lambda: dict.fromkeys(rooms, int(room * size / len(rooms))))
    for analysis, options, field in QUESTIONS:
        if architecture != "mixtral" or options.get("method") != "gradient":
            spread, whole = (analysis(TEXT, model=model, device=device, **options) for device in ("all", "auto"))
            assert spread.meta["models"][0]["device"].endswith("disk")
            assert [row[field] for row in spread] == pytest.approx([row[field] for row in whole], abs=1e-3)


def test_a_model_that_fits_is_not_spread(tiny_model):
    assert llmscope.logits(TEXT, model=tiny_model(), device="all").meta["models"][0]["device"] in ("cpu", "cuda:0")
