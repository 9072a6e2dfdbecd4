import pytest
import stock
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from inside import Inside

import llmscope
from llmscope import attribute
from llmscope.core import gradients
from llmscope.core.stream import Stream

TEXT, SOURCE = "the cat sat on the mat", "the cat sat on the hat"
WORDS = {"target": "the", "versus": "cat"}
IOI = "When Mary and John went to the store, John gave a drink to"


def effects(rows):
    return [row["effect"] for row in rows]


def lead(logits, rows):
    target, versus = rows[0]["ids"]
    return logits[..., target] - logits[..., versus]


@pytest.fixture(params=tiny.ARCHITECTURES)
def model(request, tiny_model):
    return tiny_model(request.param)


def test_direct_rows_sum_to_the_logit_or_the_difference(model):
    logits = Inside(model).logits(stock.ids(model, TEXT))
    rows = attribute(TEXT, model=model)
    assert rows[0]["ids"] == [logits.argmax()]
    assert sum(effects(rows)) == pytest.approx(float(logits.max()), abs=1e-4)
    rows = attribute(TEXT, model=model, **WORDS)
    assert rows[0]["ids"] == stock.ids(model, " the cat")
    assert [sum(effects(rows)), rows[0]["value"]] == pytest.approx([float(lead(logits, rows))] * 2, abs=1e-4)
    block = ["mixer"] if "mamba" in model else [*["head"] * 4, "mlp"]
    assert [row["component"] for row in rows] == ["embedding", *block, *block, "bias"]


@pytest.mark.parametrize("architecture", ["gpt2", "granite", "gemma2", "opt"])
@torch.no_grad()
def test_each_direct_share_worked_by_hand(tiny_model, architecture):
    """Between them: both kinds of norm, biases, multipliers, a norm after attention, a soft-cap and a projection."""
    model = tiny_model(architecture)
    inside, ids, rows = Inside(model), stock.ids(model, TEXT), attribute(TEXT, model=model, target="the")

    def frozen(norm, whole, term):
        if isinstance(norm, torch.nn.LayerNorm):
            return norm.weight * (term - term.mean()) / (whole.var(correction=0) + norm.eps).sqrt()
        return (norm.weight + (architecture == "gemma2")) * term / whole.square().mean().sqrt()

    scale, terms = getattr(inside.config, "residual_multiplier", 1), [inside.read(ids, inside.blocks[0], True)[-1]]
    for projection, writer, mlp in zip(
        inside.modules(inside.names.heads), inside.attention_writers, inside.mlp_writers, strict=True
    ):
        weight = projection.weight if architecture == "gpt2" else projection.weight.T
        heads = inside.read(ids, projection, given=True)[-1]
        written = [head @ own for head, own in zip(heads.chunk(4), weight.chunk(4), strict=True)]
        terms += [scale * (term if writer is projection else frozen(writer, sum(written), term)) for term in written]
        terms.append(scale * inside.read(ids, mlp)[-1])
    norm, *projections = map(inside.model.get_submodule, inside.names.tail.split())
    stream, [target] = inside.read(ids, inside.blocks[-1])[-1], rows[0]["ids"]
    unembed = torch.nn.Sequential(*projections, inside.model.lm_head)
    finishing = inside.logits(ids)[target] / unembed(norm(stream))[target]
    expected = [float(finishing * unembed(frozen(norm, stream, term))[target]) for term in terms]
    assert effects(rows[:-1]) == pytest.approx(expected, abs=1e-4)


@settings(max_examples=15)
@given(st.text(min_size=1, max_size=8), st.sampled_from(["gemma2", "falcon", "phi"]))
def test_direct_rows_sum_for_any_text(tiny_model, text, architecture):
    [best] = llmscope.logits(text, model=tiny_model(architecture), top=1)
    assert sum(effects(attribute(text, model=tiny_model(architecture)))) == pytest.approx(best["logit"], abs=1e-4)


def hook_loop(model, rows, text, source):
    """One whole forward pass of stock transformers for each row."""
    inside, ids, source = Inside(model), stock.ids(model, text), source and stock.ids(model, source)
    modules = {
        "head": inside.modules(inside.names.heads),
        "mlp": inside.mlp_writers,
        "mixer": inside.attention_writers,
        "stream": inside.blocks,
    }
    for row in rows:
        module, is_head = modules[row["component"]][row["layer"]], row["component"] == "head"

        def part(values, row=row, is_head=is_head):
            if is_head:
                return values.chunk(inside.config.num_attention_heads, dim=1)[row["head"]]
            return values if row["position"] is None else values[row["position"]]

        new = part(inside.read(source, module, is_head)) if source else torch.zeros(())
        changed = inside.logits(ids, module, lambda values, new=new, part=part: part(values).copy_(new), is_head)
        yield float(lead(changed - inside.logits(ids), rows))


@pytest.mark.parametrize(
    "options",
    [{"method": "ablate"}, {"method": "patch", "source": SOURCE}, {"method": "patch", "source": SOURCE, "each": True}],
    ids=["ablate", "patch", "each"],
)
def test_sweeps_equal_a_plain_hook_loop(model, options):
    text = TEXT + " and"  # so that later tokens have to look back at the change
    source = options.get("source") and SOURCE + " and"
    before = llmscope.logits(text, model=model)
    rows = attribute(text, model=model, **WORDS, **options | {"source": source})
    assert len(rows) == 2 * (len(stock.ids(model, text)) if "each" in options else 1 if "mamba" in model else 5)
    assert effects(rows) == pytest.approx(list(hook_loop(model, rows, text, source)), abs=1e-4)
    assert max(map(abs, effects(rows))) > 1e-3
    assert llmscope.logits(text, model=model) == before  # nothing is left on the model


def test_a_sweep_in_several_batches(tiny_model):
    model, text, source = tiny_model("gpt2"), "z" * 40, "q" + "z" * 39
    rows = attribute(text, model=model, method="patch", source=source, each=True, **WORDS)[::9]
    assert effects(rows) == pytest.approx(list(hook_loop(model, rows, text, source)), abs=1e-4)


def test_integrated_gradients_are_complete(model):
    if "mixtral" in model:
        with pytest.raises(llmscope.Error, match="switch experts"):
            attribute(TEXT, model=model, method="gradient", **WORDS)
        return
    rows = attribute(TEXT, model=model, method="gradient", **WORDS)
    inside, ids = Inside(model), stock.ids(model, TEXT)
    end, start = (float(lead(inside.logits(each), rows)) for each in (ids, stock.ids(model, " ") * len(ids)))
    assert [rows[0]["value"], rows[0]["baseline_value"]] == pytest.approx([end, start], abs=1e-4)
    assert sum(effects(rows)) == pytest.approx(end - start, abs=0.01 * max(map(abs, [end - start, *effects(rows)])))
    assert "".join(row["token"] for row in rows) == TEXT


def test_each_tokens_gradient_equals_a_fine_riemann_sum(tiny_model):
    model = tiny_model("llama")
    rows = attribute(TEXT, model=model, method="gradient", baseline="the", bos=True, **WORDS)
    network, ids = stock.model(model), [0, *stock.ids(model, TEXT)]
    table = network.get_input_embeddings().weight.detach()
    end, start = table[ids], table[[0] + stock.ids(model, " the") * (len(ids) - 1)]
    points = (start + (torch.arange(500)[:, None, None] + 0.5) / 500 * (end - start)).requires_grad_()
    [slopes] = torch.autograd.grad(lead(network(inputs_embeds=points).logits[:, -1], rows).sum(), points)
    expected = (slopes.mean(0) * (end - start)).sum(1)[1:]
    assert [row["position"] for row in rows] == list(range(1, len(ids)))
    assert effects(rows) == pytest.approx(expected.tolist(), abs=0.01 * float(expected.abs().max()))


def test_blocks_that_normalise_the_stream_can_be_ablated_but_not_summed(tiny_model):
    model = tiny_model("opt", do_layer_norm_before=False)
    with pytest.raises(llmscope.Error, match="do more than add"):
        attribute(TEXT, model=model)
    rows = attribute(TEXT, model=model, method="ablate", **WORDS)
    assert effects(rows) == pytest.approx(list(hook_loop(model, rows, TEXT, None)), abs=1e-4)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_other_dtypes(tiny_model, dtype):
    for method in ("direct", "ablate"):
        exact, other = (attribute(TEXT, model=tiny_model(), method=method, dtype=d, **WORDS) for d in ("auto", dtype))
        assert effects(other) == pytest.approx(effects(exact), abs=1e-4 if dtype == "float64" else 0.1)


def test_a_sweep_runs_every_layer_if_those_below_cannot_be_reused(tiny_model, monkeypatch):
    entered = Stream.entered
    monkeypatch.setattr(Stream, "entered", lambda self, layer, states: entered(self, layer, states + 1))
    rows = attribute(TEXT, model=tiny_model(), method="ablate", **WORDS)
    assert effects(rows) == pytest.approx(list(hook_loop(tiny_model(), rows, TEXT, None)), abs=1e-4)


def test_shares_that_miss_the_models_own_logits_are_refused(tiny_model, monkeypatch):
    require_parts = Stream.require_parts

    def misjudged(stream):
        stream.parts = [[part._replace(scale=0.9) for part in parts] for parts in stream.parts]
        return require_parts(stream)

    monkeypatch.setattr(Stream, "require_parts", misjudged)
    with pytest.raises(llmscope.Error, match="no plain sum"):
        attribute(TEXT, model=tiny_model())
    monkeypatch.setattr(gradients, "WEIGHTS", gradients.WEIGHTS * 2)
    monkeypatch.setattr(gradients, "MOST_STEPS", 32)
    with pytest.raises(llmscope.Error, match="are unsure by"):
        attribute(TEXT, model=tiny_model(), method="gradient")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "patch"}, "needs --source"),
        ({"source": "a"}, "--source goes with"),
        ({"each": True}, "--each goes with"),
        ({"baseline": "a"}, "--baseline goes with"),
        ({"target": ""}, "cannot be empty"),
        ({"top": -1}, "--top must be"),
        ({"target": "the", "versus": "the"}, "are the same"),
        ({"target": "the", "versus": " the"}, "are both ' the'"),
        ({"target": "zebra"}, "is 6 tokens .* --exact --target ' '"),
        ({"method": "patch", "source": "the"}, "--source has 1"),
    ],
)
def test_bad_requests(tiny_model, options, message):
    with pytest.raises(llmscope.Error, match=message):
        attribute(TEXT, model=tiny_model(), **options)


def test_the_name_movers_of_gpt2(cli, gpt2):
    """TransformerLens gives 3.3616, about 2.1 for heads 9.6 and 9.9, and about -2.3 for 10.7."""
    command = ("attribute", IOI, "-m", gpt2, "--bos", "--target", "Mary", "--versus", "John")
    rows = cli.rows(*command)
    assert list(rows[0])[:7] == ["input", "model", "component", "layer", "head", "position", "effect"]
    assert sum(effects(rows)) == pytest.approx(3.3616, abs=1e-3)
    heads = sorted((row for row in rows if row["component"] == "head"), key=lambda row: row["effect"])
    assert len(heads) == 144
    assert [(row["layer"], row["head"]) for row in (heads[0], *heads[-2:])] == [(10, 7), (9, 6), (9, 9)]
    assert effects([heads[0], *heads[-2:]]) == pytest.approx([-2.3, 2.1, 2.1], abs=0.06)
    assert cli(*command, "-n", 2, "--get", "rank,layer,head").out == "1\t10\t7\n2\t9\t9\n"
    screen = cli.screen(*command)
    assert any(line.split() == ["L9", "+.15", "-.15", "+2.1", "+.15", "+2.1", "-.19"] for line in screen)


@pytest.mark.parametrize("name", [stock.PYTHIA, stock.SMOLLM2])
def test_direct_rows_sum_in_real_models(real, name):
    [best] = llmscope.logits(IOI, model=real(name), top=1)
    assert sum(effects(attribute(IOI, model=name))) == pytest.approx(best["logit"], abs=stock.TOLERANCE)


def test_a_bad_line_does_not_stop_the_others(cli, tiny_model):
    flags = ("-m", tiny_model(), "--method", "patch", "--source", SOURCE, "-n", 1, "--get", "input")
    run = cli("attribute", *flags, stdin=f"{TEXT}\nshort\n{TEXT}\n", status=2)
    assert run.out == "1\n\n3\n"
    assert "line 2" in run.err


@pytest.mark.parametrize(("columns", "env"), [(140, {}), (30, {"NO_COLOR": "1"})])
def test_pictures_fit_and_escape(cli, tiny_model, columns, env):
    patch = ["patch", "--source", "the hat\x1b"]
    for method in (["direct"], patch, [*patch, "--each"], ["gradient"]):
        command = ("attribute", "the mat\x1b", "-m", tiny_model(), "--method", *method)
        screen = cli.screen(*command, columns=columns, env=env)
        assert max(map(len, screen)) <= columns
        assert "Largest effects" in "\n".join(screen)
        assert "mat\\x1b" in "".join(screen).replace("│", "")
