import json
import math
import re
import shutil
from collections import Counter

import numpy as np
import pytest
import stock
import tiny

import llmscope
from llmscope.analysis import generate
from llmscope.analysis.generate import Draft
from llmscope.core.decoding import Decoding
from llmscope.core.files import locate
from llmscope.core.hub_tokenizer import HubTokenizer
from llmscope.core.sampling import Distribution
from llmscope.schema.generate import Generate, Rate

FRANCE = "The capital of France is"
GREEDY = " the capital of the French Republic, and the capital of the"


def test_one_continuation_in_a_pipe_is_bare_text_and_more_are_rows(cli, gpt2):
    assert cli("generate", FRANCE, "--max-tokens", 12).out == GREEDY + "\n"
    assert cli("generate", "--whole", "--max-tokens", 2, stdin=FRANCE + "\n").out == " the capital\n"
    header, row = cli("generate", "--max-tokens", 2, stdin=FRANCE).out.splitlines()
    assert header.split() == ["input", "model", "sample", "text", "continuation", "ids", "logprob", "stop_reason"]
    assert row.split("\t")[4:6] == [" the capital", "262 3139"]


def test_a_stop_text_is_never_printed_even_across_tokens(cli, gpt2):
    assert cli("generate", FRANCE, "--stop", "al of the Fr", "--stop", "zebra").out == " the capit\n"
    assert cli("generate", FRANCE, "--stop", "of the German", "--max-tokens", 4).out == " the capital of the\n"
    [row] = llmscope.generate(FRANCE, model=gpt2, stop=",")
    assert (row["continuation"], row["stop_reason"]) == (" the capital of the French Republic", "stop")


def test_streaming_releases_only_whole_characters(gpt2, tmp_path):
    ids = stock.ids(gpt2, "🦩 鬱")
    draft = Draft(Generate(max_tokens=len(ids)), HubTokenizer(locate(gpt2, tmp_path)), 1, 1, [0])
    released = []
    for id in ids:
        forced = Distribution(np.eye(1, 50257, id)[0], 0)
        draft.extend(forced, forced, ends=set())
        released += [text for text, _ in draft.release()]
    assert released == ["🦩", " ", "鬱"]


def test_the_checkpoints_settings_give_only_the_stop_tokens(tiny_model, tmp_path):
    model = str(shutil.copytree(tiny_model(), tmp_path / "model"))
    [plain] = llmscope.generate("no no no no", model=model, max_tokens=8)
    settings = {"repetition_penalty": 5.0, "top_k": 2, "do_sample": True, "eos_token_id": [1, plain["ids"][5]]}
    (tmp_path / "model/generation_config.json").write_text(json.dumps(settings))
    [row] = llmscope.generate("no no no no", model=model, max_tokens=8)
    assert row["ids"] == plain["ids"][: plain["ids"].index(plain["ids"][5]) + 1]
    assert row["stop_reason"] == "end_of_text"
    assert row["ids"][0] == llmscope.logits("no no no no", model=model)[0]["id"]


def test_the_end_of_the_context_stops_it_cleanly(tiny_model):
    model, prompt = tiny_model("gpt2"), "x" * (tiny.CONTEXT - 3)
    near, full = llmscope.generate([prompt, prompt + "xxx"], model=model)
    assert [(len(row["ids"]), row["stop_reason"]) for row in (near, full)] == [(3, "context"), (0, "context")]
    for row in llmscope.generate([prompt * 2, prompt, "x"], model=model, truncate=True, max_tokens=5):
        assert (len(row["ids"]), row["stop_reason"]) == (5, "max_tokens")


def test_a_seed_repeats_and_sample_k_does_not_depend_on_how_many_there_are(gpt2, tiny_model):
    def samples(model, count, seed=3):
        return [row["ids"] for row in llmscope.generate("the", model=model, samples=count, seed=seed, max_tokens=8)]

    assert samples(gpt2, 9)[:2] == samples(gpt2, 2)
    many = samples(tiny_model(), 150)
    assert (many[:1], many[:70]) == (samples(tiny_model(), 1), samples(tiny_model(), 70))
    assert len(set(map(tuple, many))) > 140
    assert samples(tiny_model(), 1, seed=4) != many[:1]


def test_an_unseeded_run_reports_a_seed_that_repeats_it(cli, tiny_model):
    arguments = ("generate", "the", "-m", tiny_model(), "-T", 1, "--max-tokens", 9)
    run = cli(*arguments)
    assert cli(*arguments, "--seed", re.search(r"--seed (\d+)", run.err)[1]) == (0, run.stdout, "")


@pytest.mark.parametrize("options", [{"temperature": 0.6}, {"top_k": 8, "top_p": 0.8}, {"min_p": 0.3}])
def test_sampled_frequencies_match_what_logits_shows(tiny_model, options):
    model, draws = tiny_model(), 4000
    shown = {
        row["id"]: row.get("sampled_prob", row["prob"]) for row in llmscope.logits("the", model=model, top=0, **options)
    }
    rows = llmscope.generate("the", model=model, samples=draws, max_tokens=1, seed=0, **options)
    counts = Counter(row["ids"][0] for row in rows)
    assert all(shown[id] > 0 for id in counts)
    for id, prob in shown.items():
        assert abs(counts[id] - draws * prob) < 4 * math.sqrt(draws * prob * (1 - prob)) + 2


def test_a_trace_agrees_with_logits_and_with_the_plain_rows(gpt2):
    options = {"model": gpt2, "temperature": 0.8, "top_p": 0.5}
    steps = llmscope.generate(FRANCE, seed=1, max_tokens=3, trace=True, top=4, **options)
    [plain] = llmscope.generate(FRANCE, seed=1, max_tokens=3, **options)
    assert [step["id"] for step in steps] == plain["ids"]
    assert sum(math.log(step["prob"]) for step in steps) == pytest.approx(plain["logprob"])
    shown = llmscope.logits(FRANCE, top=100, **options)
    kept, chosen = [row for row in shown if row["sampled_prob"]], shown[steps[0]["rank"] - 1]
    assert (chosen["id"], chosen["sampled_prob"]) == (steps[0]["id"], pytest.approx(steps[0]["sampled_prob"], rel=1e-3))
    assert (steps[0]["kept"], steps[0]["cut"]) == (len(kept), pytest.approx(1 - kept[-1]["cumulative"], rel=1e-3))
    assert steps[0]["alternatives"] == [" the", " now", " a", " France"]


def test_a_match_rate_is_a_check(cli, gpt2):
    arguments = ("generate", FRANCE, "--samples", 40, "--max-tokens", 1, "--top-k", 5, "--seed", 0, "--match", "Paris")
    rows = cli.rows(*arguments)
    matched = sum(row["continuation"] == " Paris" for row in rows)
    assert 0 < matched == sum(row["matched"] for row in rows)
    assert f"{matched} of 40 samples match" in cli(*arguments, "--max-rate", matched / 40).err
    assert "over --max-rate" in cli(*arguments, "--max-rate", (matched - 1) / 40, status=1).err
    assert any(line.split() == [f"{matched}×", "✓", "Paris"] for line in cli.screen(*arguments))


@pytest.mark.parametrize(("matched", "samples", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))])
def test_the_interval_is_wilsons(matched, samples, interval):
    """The values are Newcombe's (1998)."""
    assert Rate(matched, samples).interval == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize("check", ["generate --match a --max-rate 0", "tokenize --lines --fail-over 9"])
def test_a_check_of_nothing_does_not_pass(cli, tiny_model, check):
    assert "nothing was checked" in cli.error(*check.split(), "-m", tiny_model(), stdin="\n")


@pytest.mark.parametrize("options", [{}, {"temperature": 0.4, "seed": 2}])
def test_reading_ahead_saves_passes_and_changes_no_token(gpt2, monkeypatch, options):
    passes, advance = [], Decoding.advance
    monkeypatch.setattr(Decoding, "advance", lambda *given, **more: passes.append(1) or advance(*given, **more))
    prompt = "one two three four. one two three five. one two"
    [ahead] = llmscope.generate(prompt, model=gpt2, max_tokens=30, **options)
    assert len(passes) < 28
    monkeypatch.setattr(generate, "GUESSED", 0)
    [plain] = llmscope.generate(prompt, model=gpt2, max_tokens=30, **options)
    assert (ahead["ids"], ahead["logprob"]) == (plain["ids"], pytest.approx(plain["logprob"], abs=stock.TOLERANCE))


def test_reading_ahead_stops_at_the_end_of_the_context(tiny_model):
    [row] = llmscope.generate("x" * 40, model=tiny_model("gpt2", eos_token_id=9999), max_tokens=99)
    assert (len(row["ids"]), row["stop_reason"]) == (tiny.CONTEXT - 40, "context")
