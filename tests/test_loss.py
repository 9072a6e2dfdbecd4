import math
import shutil
import subprocess
from itertools import pairwise

import pytest
import stock
import torch
from hypothesis import given
from hypothesis import strategies as st

import llmscope

close = lambda expected: pytest.approx(expected, abs=stock.TOLERANCE)  # noqa: E731
sentences = st.lists(st.sampled_from(["the", " cat", " sat", ".", " 🦩", "</s>", "\n", "x"]), min_size=2, max_size=90)


def column(rows, field):
    return [row[field] for row in rows]


def test_the_reference_loss(cli, gpt2):
    [row] = cli.rows("loss", "The capital of France is Paris")
    assert (row["tokens"], row["loss"]) == (5, close(4.2894))
    assert (row["total"], row["perplexity"]) == pytest.approx((5 * row["loss"], math.exp(row["loss"])))
    assert row["bits_per_byte"] == pytest.approx(row["total"] / math.log(2) / len(" capital of France is Paris"))
    [bits] = cli.rows("loss", "The capital of France is Paris", "--bits")
    assert (bits["loss"], bits["perplexity"]) == pytest.approx((row["loss"] / math.log(2), row["perplexity"]))


def test_the_reference_word_surprisal(cli, gpt2):
    rows = cli.rows("loss", "The old man the boats.", "--by", "word")
    assert column(rows, "loss") == close([3.2518, 7.7552, 3.4743, 7.0651, 18.2725])
    assert column(rows, "loss_uncorrected") == close([3.2781, 7.6963, 3.3939, 7.2066, 17.9997])
    assert [rows[4][field] for field in ("word_index", "word", "start", "end", "tokens")] == [4, "boats.", 16, 22, 2]


def test_the_word_correction_with_a_sentencepiece_style_tokenizer(tiny_model):
    model, text = tiny_model(spaced=True), "the zebra sat"
    encoding = stock.tokenizer(model).encode(text)
    starts = [
        id for token, id in stock.tokenizer(model).get_vocab().items() if token[0] == "▁" or token in ("</s>", "<0x20>")
    ]
    boundary = stock.logprobs(model, encoding.ids)[:, starts].logsumexp(-1).tolist()
    losses = stock.losses(model, encoding.ids)
    edges = [at for at, token in enumerate(encoding.tokens) if token[0] == "▁"] + [len(encoding.ids)]
    expected = [sum(losses[a - 1 : b - 1]) - boundary[b - 1] + boundary[a - 1] for a, b in pairwise(edges)]
    assert column(llmscope.loss(text, model=model, by="word"), "loss") == close(expected)
    [row] = llmscope.loss(text, model=model)
    assert row["bits_per_byte"] == pytest.approx(row["total"] / math.log(2) / len(text))


def test_words_are_what_white_space_separates(gpt2):
    text = "One  two\nthree\tfour"
    rows = llmscope.loss(text, model=gpt2, by="word")
    assert [text[row["start"] : row["end"]] for row in rows] == column(rows, "word") == text.split()
    [whole] = llmscope.loss(text, model=gpt2, bos=True)
    assert sum(column(rows, "loss_uncorrected")) == close(whole["total"])
    # What a word is charged for ending, the next is given back, whichever white space is between them.
    first = llmscope.loss("One", model=gpt2, by="word")
    ends = stock.logprobs(gpt2, [50256, *stock.ids(gpt2, text)])
    spaced = [id for token, id in stock.tokenizer(gpt2).get_vocab().items() if token[0] == "Ġ" or id == 50256]
    opening = first[0]["loss"] - first[0]["loss_uncorrected"] + ends[1, spaced].logsumexp(0)
    assert sum(column(rows, "loss")) == close(whole["total"] + float(opening - ends[-1, spaced].logsumexp(0)))
    assert column(llmscope.loss(text, model=gpt2, by="word", bos=False), "loss")[0] is None


def test_the_first_token_is_null_not_zero(cli, gpt2):
    run = cli("loss", "Hi", "--get", "tokens,loss,total,perplexity")
    assert (run.out, "--bos" in run.err) == ("0\t\t\t\n", True)
    [row] = llmscope.loss("Hi", model=gpt2, bos=True, by="token")
    assert (row["position"], row["loss"]) == (1, close(stock.losses(gpt2, [50256, 17250])[0]))


def windowed(model, ids, start, window, stride):
    """The obvious way: each token from the first window that holds it."""
    room, losses = window - len(start), []
    for at in range(0 if start else 1, len(ids)):
        begin = next(begin for begin in range(0, len(ids), stride) if at < begin + room)
        losses.append(stock.losses(model, start + ids[begin : at + 1])[-1])
    return losses


@pytest.mark.parametrize(
    ("length", "window", "stride", "bos"),
    [(21, 8, 1, False), (21, 8, 3, False), (21, 8, 7, False), (40, 16, 8, True), (21, 8, 7, True), (9, 2, 1, True)],
)
def test_every_token_is_scored_once_in_its_window(tiny_model, length, window, stride, bos):
    model, text = tiny_model("gpt2"), ("0123456789" * 4)[:length]
    expected = windowed(model, stock.ids(model, text), [0] * bos, window, stride)
    options = {"model": model, "window": window, "stride": stride, "bos": bos}
    assert column(llmscope.loss(text, by="token", **options), "loss") == close([None] * (not bos) + expected)
    [row] = llmscope.loss(text, **options)
    assert (row["tokens"], row["loss"]) == (length - 1 + bos, close(sum(expected) / len(expected)))


def test_a_words_correction_reaches_across_windows(tiny_model):
    model, text = tiny_model("gpt2"), "the cat sat on the mat and the dog ate"
    for window in range(4, 13):
        rows = llmscope.loss(text, model=model, by="word", window=window)
        [whole] = llmscope.loss(text, model=model, window=window, bos=True)
        assert sum(column(rows, "loss_uncorrected")) == close(whole["total"])
        assert all(0 < loss < 30 for loss in column(rows, "loss"))


def test_padding_changes_no_score(gpt2):
    texts = ["Go.", "a much longer line, " * 8, "one<|endoftext|>two"]
    together = llmscope.loss(texts, model=gpt2, special=True)
    assert column(together, "total") == close([sum(stock.losses(gpt2, stock.ids(gpt2, text))) for text in texts])


@given(texts=st.lists(sentences.map("".join), min_size=1, max_size=8), shuffler=st.randoms())
def test_neither_order_nor_batching_changes_a_result(tiny_model, texts, shuffler):
    options = {"model": tiny_model(), "special": True, "bos": True}
    alone = {text: llmscope.loss(text, **options)[0]["total"] for text in texts}
    shuffler.shuffle(texts)
    assert column(llmscope.loss(texts, **options), "total") == close([alone[text] for text in texts])
    options |= {"truncate": True, "top": 1}
    alone = {text: llmscope.logits(text, **options)[0]["logit"] for text in texts}
    assert column(llmscope.logits(texts, **options), "logit") == close([alone[text] for text in texts])


@pytest.mark.parametrize(
    ("context", "text", "exact", "cut"),
    [
        ("The capital is", "Paris", False, ("The capital is", " Paris")),
        ("The capital is ", "Paris", False, ("The capital is", " Paris")),
        ("The capital is ", "Paris", True, ("The capital is ", "Paris")),
        ("The ele", "phant", True, ("The ele", "phant")),
    ],
)
def test_the_context_is_read_and_only_the_text_is_scored(gpt2, context, text, exact, cut):
    before, after = (stock.ids(gpt2, part) for part in cut)
    rows = llmscope.loss(text, model=gpt2, context=context, exact=exact, by="token")
    assert (column(rows, "id"), rows[0]["position"]) == (after, len(before))
    assert column(rows, "loss") == close(stock.losses(gpt2, before + after)[len(before) - 1 :])
    assert any("cut differently" in note for note in rows.notes) == exact


def test_words_after_a_context_are_as_in_the_whole_sentence(gpt2):
    rows = llmscope.loss("the boats.", model=gpt2, context="The old man", by="word")
    assert (column(rows, "start"), column(rows, "loss")) == ([0, 4], close([7.0651, 18.2725]))


def test_a_total_is_weighted_by_tokens(tiny_model):
    models, texts = [tiny_model(), tiny_model("gpt2")], ["the cat", "a much longer text than that"]
    rows, totals = (llmscope.loss(texts, model=models, total=total) for total in (False, True))
    for model, total in zip(models, totals, strict=True):
        own = [row for row in rows if row["model"] == model]
        assert (total["input"], total["model"], total["tokens"]) == (None, model, sum(column(own, "tokens")))
        assert total["loss"] == pytest.approx(sum(column(own, "total")) / total["tokens"])


def test_different_tokenizers_are_compared_over_the_whole_text(cli, tiny_model):
    text, models = "the cat sat", ("-m", tiny_model(), "-m", tiny_model(spaced=True))
    for row in cli.rows("loss", text, *models):
        assert row["bits_per_byte"] == pytest.approx(row["total"] / math.log(2) / len(text))
    screen = cli.screen("loss", text, *models)
    assert "cut text differently" in " ".join(screen)
    assert any(line.split()[:2] == ["1", "cat"] for line in screen)


def test_bfloat16_checkpoints_run_in_float32_unless_asked(real):
    model, text = real(stock.SMOLLM2), "The capital of France is Paris"
    rows = llmscope.loss(text, model=model)
    assert rows.meta["models"][0]["dtype"] == "float32"
    assert rows[0]["total"] == close(sum(stock.losses(model, stock.ids(model, text))))


def test_float64_is_the_models_own_too(tiny_model):
    model, ids = tiny_model("gemma2"), stock.ids(tiny_model("gemma2"), "the cat sat")
    expected = -stock.logprobs(model, ids, torch.float64)[range(len(ids) - 1), ids[1:]].sum().item()
    assert llmscope.loss("the cat sat", model=model, dtype="float64")[0]["total"] == pytest.approx(expected, abs=1e-9)


def test_explain_multiplies_out_to_the_texts_probability(cli, gpt2):
    text = " ".join(" ".join(cli.screen("loss", "The capital of France is Paris", "--explain")).split())
    assert f"× 0.03224 = {math.exp(-21.4472):.2e}" in text
    assert "÷ 5 = 4.2894 nats" in text


def test_two_parallel_jobs_give_the_scores_of_one(cli, tiny_model, tmp_path):
    """The recipe in docs/scripting.md, with a smaller block."""
    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    lines = "".join(f"the cat {'sat ' * (n % 7)}{n}\n\n"[: -1 if n % 9 else None] for n in range(60))
    loss = ["loss", "-m", tiny_model(), "--get", "tokens,loss"]
    command = ["parallel", "--pipe", "--keep-order", "--jobs", "2", "-N", "20", "--quote", *cli.command, *loss]
    shared = subprocess.run(command, input=lines, text=True, capture_output=True, env=cli.environment, check=True)
    one = cli(*loss, stdin=lines).out
    assert shared.stdout.count("\n") == one.count("\n") == lines.count("\n")
    assert list(map(float, shared.stdout.split())) == close(list(map(float, one.split())))
