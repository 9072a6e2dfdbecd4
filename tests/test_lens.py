import math

import pytest
import stock
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from inside import Inside

import llmscope
from llmscope import lens
from llmscope.core.stream import Stream

TEXT = "the cat sat on the other mat"
FRANCE = "The capital of France is"


def column(rows, field):
    return [row[field] for row in rows]


@pytest.fixture(params=tiny.ARCHITECTURES)
def model(request, tiny_model):
    return tiny_model(request.param)


def test_every_layer_is_the_models_own_ending_applied_to_its_stream(model):
    inside, ids = Inside(model), stock.ids(model, TEXT)
    rows = lens(TEXT, model=model, each=True, top=3)
    targeted = lens(TEXT, model=model, each=True, target="the")
    [the] = stock.ids(model, " the")
    for layer, block in enumerate(inside.blocks):
        states = inside.read(ids, block)
        logprobs = inside.finish(states).log_softmax(-1)
        found = [row for row in rows if row["layer"] == layer]
        assert column(found, "id") == logprobs.topk(3).indices.flatten().tolist()
        assert column(found, "prob") == pytest.approx(logprobs.topk(3).values.exp().flatten().tolist(), rel=1e-3)

        found = [row for row in targeted if row["layer"] == layer]
        assert column(found, "position") == list(range(len(ids)))
        assert column(found, "logprob") == pytest.approx(logprobs[:, the].tolist(), abs=stock.TOLERANCE)
        assert column(found, "rank") == ((logprobs > logprobs[:, the, None]).sum(1) + 1).tolist()
        assert column(found, "entropy") == pytest.approx((-logprobs.exp() * logprobs).sum(1).tolist(), abs=1e-3)
        assert column(found, "stream_norm") == pytest.approx(states.norm(dim=1).tolist(), rel=1e-3)
        scale = getattr(inside.config, "residual_multiplier", 1)
        for field, writers in ("attention_norm", inside.attention_writers), ("mlp_norm", inside.mlp_writers):
            if writers:
                lengths = scale * inside.read(ids, writers[layer]).norm(dim=1)
                assert column(found, field) == pytest.approx(lengths.tolist(), rel=1e-3)
            else:
                assert set(column(found, field)) == {None}


def assert_last_layer_equals_logits(text, model, tolerance=stock.TOLERANCE, **options):
    before = llmscope.logits(text, model=model, **options)
    rows = lens(text, model=model, layer=-1, **options)
    assert column(rows, "rank") == column(before, "rank")
    assert [math.log(row["prob"]) for row in rows] == pytest.approx(
        [math.log(row["prob"]) for row in before], abs=tolerance
    )
    assert llmscope.logits(text, model=model, **options) == before  # nothing is left on the model


def test_the_last_layer_equals_logits(model):
    assert_last_layer_equals_logits(TEXT, model, top=0)
    assert_last_layer_equals_logits(TEXT, model, target=["the", "zebra"])


@pytest.mark.parametrize(("name", "options"), [(stock.PYTHIA, {"bos": True}), (stock.SMOLLM2, {"chat": True})])
def test_the_last_layer_equals_logits_in_real_models(real, name, options):
    assert_last_layer_equals_logits(FRANCE, real(name), tolerance=2e-3, **options)


@settings(max_examples=15)
@given(st.text(min_size=1, max_size=8), st.data())
def test_a_position_is_that_of_each_and_of_logits(tiny_model, text, data):
    model = tiny_model("gemma2")
    everywhere = lens(text, model=model, each=True, top=1)
    position = data.draw(st.integers(0, everywhere[-1]["position"]))
    rows = lens(text, model=model, position=position, top=1)
    assert rows == [pytest.approx(row, abs=1e-3) for row in everywhere if row["position"] == position]
    assert rows[-1]["prob"] == pytest.approx(
        llmscope.logits(text, model=model, each=True, top=1)[position]["prob"], 1e-3
    )


def test_neurons_are_what_the_mlps_last_layer_reads(model):
    inside, ids = Inside(model), stock.ids(model, TEXT)
    if not inside.names.neurons:
        with pytest.raises(llmscope.Error, match="no MLP with one fixed set of neurons"):
            lens(TEXT, model=model, neurons=True)
        return
    expected = torch.stack([inside.read(ids, each, given=True)[2] for each in inside.modules(inside.names.neurons)])
    rows = lens(TEXT, model=model, neurons=True, position=2, top=0)
    assert len(rows) == expected.numel()
    activations = column(rows, "activation")
    assert activations == sorted(activations, key=abs, reverse=True)
    assert activations == pytest.approx(expected[column(rows, "layer"), column(rows, "neuron")].tolist(), abs=1e-4)
    [row] = lens(TEXT, model=model, neurons=True, position=2, layer=-1, top=1)
    assert (row["layer"], row["neuron"]) == (1, expected[1].abs().argmax())


def test_blocks_that_normalise_the_stream_have_a_lens_but_no_lengths(tiny_model):
    model = tiny_model("opt", do_layer_norm_before=False)
    assert_last_layer_equals_logits(TEXT, model)
    rows = lens(TEXT, model=model)
    assert {(row["attention_norm"], row["mlp_norm"]) for row in rows} == {(None, None)}
    assert "no lengths" in rows.notes[0]


def test_a_lens_that_misses_the_models_own_ending_is_refused(tiny_model, monkeypatch):
    monkeypatch.setattr(Stream, "_finish", lambda _, states: states)  # no final norm
    with pytest.raises(llmscope.Error, match="the lens would be wrong"):
        lens(TEXT, model=tiny_model())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": -1}, "--top must be"),
        ({"each": True, "position": 1}, "--each looks at every position"),
        ({"neurons": True, "each": True}, "one position"),
        ({"neurons": True, "target": "a"}, "takes no --target"),
        ({"target": ""}, "cannot be empty"),
        ({"layer": 2}, "--layer 2 is out of range"),
        ({"position": 50}, "--position 50 is out of range"),
        ({"each": True, "target": "zebra"}, "--each follows single tokens"),
    ],
)
def test_bad_requests(tiny_model, options, message):
    with pytest.raises(llmscope.Error, match=message):
        lens(TEXT, model=tiny_model(), **options)


def test_paris_at_the_last_layer_of_gpt2(cli, gpt2):
    rows = cli.rows("lens", FRANCE, "-m", gpt2, "--target", "Paris")
    assert list(rows[0])[:7] == ["input", "model", "layer", "rank", "id", "token", "prob"]
    assert column(rows, "layer") == list(range(12))
    assert (rows[-1]["token"], rows[-1]["id"], rows[-1]["rank"]) == (" Paris", 6342, 5)
    assert rows[-1]["prob"] == pytest.approx(0.03224, abs=1e-5)
    ranks = cli("lens", "-m", gpt2, "--target", "Paris", "--layer", -1, "--get", "rank", stdin=f"\n{FRANCE}\n")
    assert ranks.out == "\n5\n"


@pytest.mark.parametrize(("columns", "env"), [(80, {}), (30, {"NO_COLOR": "1"})])
def test_pictures_fit_and_escape(cli, gpt2, columns, env):
    for flags, shown in [
        ([], "likeliest"),
        ([flag for city in ("Rome", "Oslo", "New York", "Paris") for flag in ("--target", city)], "␣Paris"),
        (["--each"], "\\x1b"),
        (["--each", "--target", "Paris"], "Rank of ␣Paris"),
        (["--neurons"], "activation"),
    ]:
        screen = cli.screen("lens", "\x1b[31m 鬱 in France", "-m", gpt2, *flags, columns=columns, env=env)
        assert max(map(len, screen)) <= columns
        assert shown in "\n".join(screen)
