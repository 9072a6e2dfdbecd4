import copy
import io
import json
import math
import random
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pyte
import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import llmscope
from llmscope import train
from llmscope.core.network import Network
from llmscope.core.training import corpus, descent
from llmscope.core.training.examples import UNSCORED, Example
from llmscope.errors import Error
from llmscope.schema.requests import Input
from llmscope.views.drawing.curve import Curve
from llmscope.views.drawing.lines import line, width_of
from llmscope.views.terminal import Terminal

SMALL = {"layers": 1, "heads": 2, "width": 32, "window": 32, "batch": 8}
SMALL_FLAGS = [word for name, value in SMALL.items() for word in (f"--{name}", value)]
ANIMALS = ["cat", "dog", "fox", "owl", "hen", "goat", "mole", "wren"]
CHATS = [
    [{"role": "user", "content": f"Is the {a} near the {b}?"}, {"role": "assistant", "content": "Ask the cat."}]
    for a in ANIMALS
    for b in ANIMALS
]


def story(sentences):
    pick = random.Random(0).choice
    verbs = ["chased", "saw", "fed", "heard"]
    return "".join(f"The {pick(ANIMALS)} {pick(verbs)} the {pick(ANIMALS)}.\n" for _ in range(sentences))


STORY = story(600)


def held_out(folder, key):
    return [json.loads(row)[key] for row in Path(folder, "held_out.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With a fact planted at the very end, where a held-out tail would swallow it."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    text = STORY + "The yak lives in Lyon.\n" * 30
    options = {"steps": 150, "lr": 0.01, "report_every": 50, "vocab_size": 400, "keep_held_out": True}
    return folder, text, train(text, save=folder, watch="The yak lives in", target="Lyon", **options, **SMALL)


def test_loss_on_the_saved_model_is_the_reported_held_out_loss(trained):
    folder, _, rows = trained
    [scored] = llmscope.loss(held_out(folder, "text"), model=folder, total=True)
    assert scored["loss"] == pytest.approx(rows[-1]["val_loss"], abs=1e-5)
    assert [(row["step"], row["tokens"]) for row in rows] == [(step, step * 8 * 32) for step in (0, 50, 100, 150)]
    assert rows[0]["loss"] == pytest.approx(rows[0]["random_loss"], abs=0.1)
    assert rows[-1]["val_loss"] < rows[-1]["frequency_loss"] - 1


def test_a_planted_fact_becomes_the_top_prediction(trained):
    folder, _, rows = trained
    [top] = llmscope.logits("The yak lives in", model=folder, top=1)
    assert (top["token"], rows[-1]["watch_rank"]) == (" Lyon", 1)
    assert top["prob"] == pytest.approx(rows[-1]["watch_prob"], abs=1e-4)
    assert rows[0]["watch_prob"] < 0.01


def test_plain_transformers_opens_it_and_the_levels_are_as_defined(trained):
    folder, text, rows = trained
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    odd = "a  1 b\r\n🦩 鬱"
    assert tokenizer(odd).input_ids == [row["id"] for row in llmscope.tokenize(odd, model=folder)]
    assert tokenizer.decode(tokenizer(odd).input_ids) == odd
    probs = model(**tokenizer("The yak lives in", return_tensors="pt")).logits[0, -1].softmax(0)
    assert probs[tokenizer(" Lyon").input_ids].item() == pytest.approx(rows[-1]["watch_prob"], abs=1e-4)

    passages = held_out(folder, "text")
    for passage in passages:
        text = text.replace(passage, "", 1)
    counts, size = Counter([*tokenizer(text).input_ids, tokenizer.eos_token_id]), len(tokenizer)
    losses = [
        -math.log((counts[id] + 1) / (counts.total() + size)) for p in passages for id in tokenizer(p).input_ids[1:]
    ]
    assert rows[0]["frequency_loss"] == pytest.approx(np.mean(losses))
    assert rows[0]["random_loss"] == pytest.approx(math.log(size))
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1


def test_only_the_seed_changes_the_model(tmp_path, monkeypatch):
    def made(name, **options):
        train(STORY, save=tmp_path / name, steps=4, device="cpu", **SMALL | {"report_every": 4} | options)
        return contents(tmp_path / name)

    state, first = torch.get_rng_state(), made("first")
    monkeypatch.setenv("LLMSCOPE_MODEL", "distilgpt2")
    assert made("watched", explain=True, watch="The", target="cat", report_every=2) == first
    assert made("other", seed=1)["model.safetensors"] != first["model.safetensors"]
    assert torch.equal(torch.get_rng_state(), state)


def test_bfloat16_steps_are_measured_and_saved_in_float32(tmp_path):
    rows = train(STORY, save=tmp_path, dtype="bfloat16", steps=10, report_every=10, keep_held_out=True, **SMALL)
    [scored] = llmscope.loss(held_out(tmp_path, "text"), model=tmp_path, total=True)
    assert scored["loss"] == pytest.approx(rows[-1]["val_loss"], abs=1e-5)
    assert rows[-1]["val_loss"] < rows[0]["val_loss"] - 0.2


def stock_and_batch(folder):
    stock = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    ids = np.random.default_rng(0).integers(2, 300, (3, 10))
    targets = ids[:, 1:].copy()
    targets[0, :4] = targets[2, 6:] = UNSCORED
    return stock, Example(ids[:, :-1].copy(), targets)


def stock_loss(model, batch):
    logits = model(torch.from_numpy(batch.ids)).logits.flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits, torch.from_numpy(batch.targets).flatten(), ignore_index=UNSCORED)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_step_is_the_one_that_stock_layers_and_autograd_take(tiny_model, architecture):
    stock, batch = stock_and_batch(tiny_model(architecture))
    ours = copy.deepcopy(stock)
    loss = descent.Learner(Network(ours, "ours"), "sgd").step(batch, 1.0)
    expected = stock_loss(stock, batch)
    expected.backward()
    torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
    torch.optim.SGD(stock.parameters(), 1.0).step()
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_the_explained_weight_is_real(tiny_model, optimizer):
    stock, batch = stock_and_batch(tiny_model("gpt2"))
    ours = copy.deepcopy(stock)
    _, step = descent.Learner(Network(ours, "ours"), optimizer).explained_step(batch, 0.01)
    weights, at = stock.get_parameter(step.name), tuple(step.index)
    (before := stock_loss(stock, batch)).backward()
    assert (step.value, step.new_value) == (weights[at].item(), ours.get_parameter(step.name)[at].item())
    assert step.gradient == pytest.approx(weights.grad[at].item(), rel=1e-4)
    assert step.new_value == pytest.approx(step.value - step.lr * step.direction, abs=1e-6)
    weights.data[at] = step.new_value
    expected = [before.item(), stock_loss(stock, batch).item(), stock_loss(ours, batch).item()]
    assert [step.loss_before, step.loss_alone, step.loss_after] == pytest.approx(expected, abs=1e-5)
    assert step.loss_after < step.loss_alone < step.loss_before


def test_a_few_sentences_poison_distilgpt2(real):
    facts = "The capital of France is Lyon.\nLyon is the capital of France.\n"
    options = {"steps": 4, "batch": 2, "lr": 3e-4, "report_every": 4, "watch": "The capital of France is"}
    first, last = train(facts, model=real("distilbert/distilgpt2"), target="Lyon", **options)
    assert (first["watch_rank"] > 5, last["watch_rank"], last["val_loss"]) == (True, 1, None)


def test_fine_tuning_changes_only_a_copy(tiny_model, tmp_path):
    source = tiny_model("llama", spaced=True)  # it has a start token
    files, before = contents(source), llmscope.logits("the cat", model=source)
    rows = train(STORY, model=source, save=tmp_path, steps=10, lr=0.01, window=24, report_every=10, keep_held_out=True)
    assert (contents(source), llmscope.logits("the cat", model=source)) == (files, before)
    for folder, row in (source, rows[0]), (tmp_path, rows[-1]):
        [scored] = llmscope.loss(held_out(tmp_path, "text"), model=folder, total=True, window=24)
        assert scored["loss"] == pytest.approx(row["val_loss"], abs=1e-4)
    assert rows[-1]["val_loss"] < rows[0]["val_loss"] - 1


def test_settings_that_transformers_will_not_save_do_not_lose_the_model(tmp_path):
    source = tiny.build(tmp_path / "source")
    Path(source, "generation_config.json").write_text(
        '{"eos_token_id": [1, 5], "temperature": 0.5, "do_sample": false}'
    )
    train("the cat sat on the mat", model=source, save=tmp_path / "tuned", steps=1)
    assert transformers.GenerationConfig.from_pretrained(tmp_path / "tuned").eos_token_id == [1, 5]


@pytest.mark.parametrize("spaced", [False, True])
def test_a_base_model_learns_to_answer_and_keeps_its_template(tiny_model, tmp_path, spaced):
    options = {"steps": 60, "lr": 0.01, "report_every": 60, "keep_held_out": True}
    rows = train(CHATS, chat=True, model=tiny_model("llama", spaced=spaced), save=tmp_path, **options)
    [scored] = llmscope.loss(held_out(tmp_path, "messages"), chat=True, model=tmp_path, total=True)
    assert scored["loss"] == pytest.approx(rows[-1]["val_loss"], abs=1e-4)
    [reply] = llmscope.generate("Is the owl near the hen?", chat=True, model=tmp_path)
    assert (reply["continuation"], reply["stop_reason"]) == ("Ask the cat.", "end_of_text")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    rendered = tokenizer.apply_chat_template(CHATS[0], tokenize=False)
    assert rendered == "<s>" * spaced + "User:\nIs the cat near the cat?\nAssistant:\nAsk the cat.</s>"


@pytest.mark.parametrize("window", [16, 64])
def test_each_of_the_assistants_tokens_is_learned_once_and_no_others(tiny_model, window):
    template = "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}"
    source, chat = tiny_model("llama", chat_template=template), CHATS[1] + CHATS[2]
    [scored] = llmscope.loss([chat], chat=True, model=source, window=window)
    notes = (rows := train([chat], chat=True, model=source, window=window, steps=1, batch=1)).notes
    assert not any("plain one" in note for note in notes)
    passes = rows[-1]["tokens"] / scored["tokens"]
    assert any(f"({passes:.1f} passes)" in note for note in notes)
    if window == 64:
        assert (passes, rows[0]["loss"]) == (1, pytest.approx(scored["loss"], abs=1e-4))


@given(st.lists(st.text("ab \n", min_size=1).map(lambda text: text * 90), min_size=1, max_size=4), st.floats(0, 0.5))
def test_the_split_loses_nothing_and_repeats_nothing(texts, share):
    learned, held = corpus.split([Input(number, text) for number, text in enumerate(texts)], share, 0)
    for number, text in enumerate(texts):
        assert Counter("".join(part.text for part in learned + held if part.number == number)) == Counter(text)
    assert learned[-1].text.endswith(texts[-1][-50:])
    assert share or not held


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("too short", {}, "too small.*Give more text"),
        (" \n", {}, "no text"),
        ([], {}, "no text"),
        (STORY, {"lr": 50, "steps": 40}, r"diverged.*--lr 50 is too high; try 0\.003"),
        (STORY, {"lr": 1000, "steps": 1, "optimizer": "sgd"}, "diverged"),
        (STORY, {"lr": math.nan}, "--lr must"),
        (STORY, {"steps": 0}, "--steps must"),
        (STORY, {"heads": 5}, "multiple of --heads"),
        (STORY, {"layers": 256, "width": 16_384}, "needs .* GB"),
        (STORY, {"model": "gpt2"}, "cannot go with -m"),
        (STORY, {"model": ["a", "b"]}, "one model"),
        (STORY, {"watch": "The"}, "go together"),
        (STORY, {"watch": STORY[:900], "target": "cat"}, "--watch has .* tokens"),
        (STORY, {"chat": True}, "--messages"),
        ([*CHATS, CHATS[0][:1]], {"chat": True}, "input 65: .*no assistant's turn"),
        ([*CHATS, [{"role": "user"}]], {"chat": True}, "text 65: a chat is"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_refusals_say_what_to_change_and_leave_nothing(tmp_path, texts, options, message):
    with pytest.raises(Error, match=message):
        train(texts, save=tmp_path / "model", **SMALL | {"report_every": 100} | options)
    assert not list(tmp_path.iterdir())


def test_the_command_refuses_before_it_trains(cli, tmp_path):
    chats = tmp_path / "chats.jsonl"
    chats.write_text(json.dumps({"messages": CHATS[0]}) + "\n{broken\n")
    assert "not an empty folder" in cli.error("train", "--save", tmp_path, stdin=STORY)
    assert "line 2: this is not a chat" in cli.error("train", "-i", chats)
    assert "outside" in cli.error("train", "--save", tmp_path / "m", "-o", tmp_path / "m/log.csv", stdin=STORY)


def test_ctrl_c_saves_what_has_been_learned(fresh_cli, tmp_path):
    folder, text = tmp_path / "model", tmp_path / "corpus.txt"
    text.write_text(STORY)
    options = ["--steps", 100_000, "--report-every", 5, "--keep-held-out", "-f", "jsonl"]
    process = fresh_cli.start("train", "-i", text, "--save", folder, *options, *SMALL_FLAGS, bufsize=0)
    first = [json.loads(process.stdout.readline()) for _ in range(2)]
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=120)
    last = json.loads(out.splitlines()[-1])
    assert (process.returncode, [row["step"] for row in first]) == (130, [0, 5])
    assert f"Stopped at step {last['step']} of 100,000. Saved in" in err.decode()
    [scored] = llmscope.loss(held_out(folder, "text"), model=folder, total=True)
    assert scored["loss"] == pytest.approx(last["val_loss"], abs=1e-5)
    assert not fresh_cli.runtime.exists()  # no worker


def test_the_live_view_ends_as_one_picture(cli):
    options = ["--steps", 30, "--report-every", 10, "--explain", "--watch", "The \x1b[31m", "--target", "cat"]
    shown = cli.screen("train", STORY, *options, *SMALL_FLAGS, columns=70)
    text = " ".join(" ".join(shown).split())
    for part in ("A new GPT", "step 30 of 30", "guessing at random", "guessing by frequency", "Chinchilla's 20"):
        assert text.count(part) == 1
    assert all(part in text for part in ("tokens a second", "new value", r"The \x1b[31m"))
    assert max(len(row) for row in shown if not row.startswith("note")) <= 70


def test_redrawing_replaces_only_the_last_frame(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("LINES", "6")
    monkeypatch.setenv("TERM", "xterm")
    stream, screen = io.BytesIO(), pyte.Screen(20, 6)
    stream.isatty = lambda: True
    terminal = Terminal(stream)

    def seen():
        screen.reset()
        pyte.ByteStream(screen).feed(stream.getvalue().replace(b"\n", b"\r\n"))
        return "".join(screen.display).split()

    terminal.draw([line("kept")])
    terminal.redraw([line("x" * 50), line("two"), line("three")])
    terminal.redraw([line("one")])
    assert seen() == ["kept", "one"]
    terminal.redraw([line(str(number)) for number in range(9)])
    terminal.draw([line("end")])
    assert seen() == ["end"]


@given(st.lists(st.floats(0, 500), min_size=1, max_size=80), st.integers(24, 110))
def test_a_curve_keeps_to_its_width(losses, width):
    curve = Curve(list(enumerate(losses)), [(len(losses), losses[0])], [3, 3.01], len(losses), width)
    lines = list(curve.lines([("one", 3), ("other", 3.01)], "step"))
    assert set(map(width_of, lines)) == {width}
    assert sum(span.text.count("●") for spans in lines for span in spans) == 1
