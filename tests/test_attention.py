"""`attention` against stock transformers and published heads. test_architectures.py has the plain heatmap."""

import re
import subprocess
from functools import cache

import pytest
import stock
import tiny
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.multiprocessing.reductions import StorageWeakRef

import llmscope
from llmscope import attention

CAT = "The cat is big, it must have eaten a lot."
TEXT = "the cat sat on the other mat, thinking"
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def stock_weights(model, ids):
    """[layer, head, query, key]"""
    with torch.no_grad():
        return torch.cat(model(torch.tensor([ids]), output_attentions=True).attentions)


def weights_of(name, text):
    return stock_weights(stock.model(name), stock.ids(name, text))


@cache
def encoder(name):
    return transformers.AutoModel.from_pretrained(stock.folder(name), attn_implementation="eager")


def column(rows, field="weight"):
    return [row[field] for row in rows]


def heads_of(rows):
    return [(row["layer"], row["head"]) for row in rows]


def close(values, tolerance=1e-5):
    return pytest.approx(values.flatten().tolist(), abs=tolerance)


def test_the_head_in_which_it_looks_at_cat(cli, gpt2):
    rows = cli.rows("attention", CAT, "--from", "it", "--to", "cat", "-n", "0", "-m", gpt2)
    assert len(set(heads_of(rows))) == 144
    assert column(rows) == sorted(column(rows), reverse=True)
    assert rows[0] == {
        "input": 1,
        "model": gpt2,
        "rank": 1,
        "layer": 4,
        "head": 3,
        "query": 5,
        "key": 1,
        "query_token": " it",
        "key_token": " cat",
        "weight": pytest.approx(0.5456, abs=1e-4),
    }
    [first, *_] = cli.rows("attention", CAT, "--from", "it", "--layer", "4", "-m", gpt2)
    assert (first["head"], first["key"], first["weight"]) == (None, 0, pytest.approx(0.4783, abs=1e-4))


def test_gpt2s_known_heads_are_found_with_no_text(cli, gpt2):
    [previous] = cli.rows("attention", "--find", "previous", "-n", "1", "-m", gpt2)
    assert (previous["layer"], previous["head"], previous["score"]) == (4, 11, pytest.approx(0.99, abs=0.01))
    induction = cli.rows("attention", "--find", "induction", "-n", "4", "-m", gpt2)
    assert set(heads_of(induction)) == {(5, 5), (6, 9), (7, 10), (5, 1)}


def test_find_reads_stdin_if_there_is_any_and_says_when_it_draws_a_text(cli, tiny_model):
    find = ("attention", "--find", "duplicate", "-m", tiny_model())
    assert cli(*find, stdin="a cat, a cat\n").out == cli(*find, "a cat, a cat").out
    drawn = cli(*find)
    assert "random tokens said twice (seed 0)" in drawn.err
    assert cli.start(*find, stdin=subprocess.DEVNULL).communicate()[0] == drawn.stdout != cli(*find, "--seed", 1).stdout


@pytest.mark.parametrize("habit", ["sink", "previous", "duplicate", "induction"])
def test_a_score_is_the_mean_weight_on_the_habits_keys(tiny_model, habit):
    text = "a cat, a cat, a dog ate a cat"
    ids, weights = stock.ids(tiny_model(), text), weights_of(tiny_model(), text)
    shares = []
    for query in range(1, len(ids)):
        copies = [key for key in range(query) if ids[key] == ids[query]]
        wanted = {"sink": [0], "previous": [query - 1], "duplicate": copies, "induction": [at + 1 for at in copies]}
        if wanted[habit]:
            shares.append(weights[:, :, query, wanted[habit]].sum(-1))
    rows = attention(text, model=tiny_model(), find=habit, top=0)
    assert column(rows, "rank") == list(range(1, 9))
    by_place = sorted(rows, key=lambda row: (row["layer"], row["head"]))
    assert column(by_place, "score") == close(torch.stack(shares).mean(0))
    in_layer = attention(text, model=tiny_model(), find=habit, layer=-1, top=2)
    assert heads_of(in_layer) == [head for head in heads_of(rows) if head[0] == 1][:2]


def test_a_word_of_several_tokens_is_averaged_as_a_query_and_summed_as_a_key(tiny_model):
    model, text = tiny_model(), "the zebra saw a fox run"
    encoded, weights = stock.tokenizer(model).encode(text), weights_of(model, text)

    def tokens(word):
        return sorted({encoded.char_to_token(at) for at in range(*re.search(word, text).span())})

    fox, zebra = tokens("fox"), tokens("zebra")
    assert min(len(fox), len(zebra)) > 1
    ranked = attention(text, model=model, from_="fox", to="zebra")
    assert column(ranked) == close(weights[:, :, fox][..., zebra].sum(-1).mean(-1).flatten().sort(descending=True)[0])
    assert column(attention(text, model=model, from_="fox", head=1)) == close(weights[:, 1, fox].mean((0, 1)))
    assert column(attention(text, model=model, to="zebra", layer=0)) == close(weights[0][..., zebra].sum(-1).mean(0))
    assert column(attention(text, model=model, from_="@-1")) == close(weights[:, :, -1].mean((0, 1)))


def test_head_all_is_each_head_of_the_layer(tiny_model):
    rows = attention(TEXT, model=tiny_model(), layer=-1, head="all")
    assert column(rows) == close(weights_of(tiny_model(), TEXT)[1])
    assert list(dict.fromkeys(heads_of(rows))) == [(1, head) for head in range(4)]


@settings(max_examples=25)
@given(st.lists(st.text("the cat,é鬱\n", min_size=1, max_size=4), min_size=1, max_size=4), st.booleans())
def test_words_are_what_lies_between_spaces_and_lose_no_weight(tiny_model, parts, spaced):
    model, text = tiny_model("llama", spaced), " ".join(parts) + "."
    rows = attention(text, model=model, by="word", layer=1, head=2)
    keys = [row for row in rows if row["query"] == 0]
    assert column(keys, "key_word") == ["<s>"] * spaced + text.split()
    weights = weights_of(model, text)[1, 2]
    cuts = column(keys, "key")[1:]
    expected = [block.sum(1).mean() for band in weights.tensor_split(cuts) for block in band.tensor_split(cuts, dim=1)]
    assert column(rows) == close(torch.stack(expected))


def test_roles_share_out_a_chats_attention(tiny_model):
    model = tiny_model("llama", chat_template=TEMPLATE)
    whole = "<s>system\nthe dog</s>\n<s>user\na cat sat</s>\n<s>assistant\n"
    encoded, weights = stock.tokenizer(model).encode(whole), weights_of(model, whole).mean((0, 1))
    spans = {"system": re.search("the dog", whole).span(), "user": re.search("a cat sat", whole).span()}
    owned = {role: sorted({encoded.char_to_token(at) for at in range(*span)}) for role, span in spans.items()}
    owned["template"] = sorted(set(range(len(weights))) - {*owned["system"], *owned["user"]})
    chat = {"model": model, "chat": True, "system": "the dog"}

    rows = attention("a cat sat", by="role", **chat)
    assert len(rows) == 9
    for row in rows:
        block = weights[owned[row["query_role"]]][:, owned[row["key_role"]]]
        assert [row["weight"]] == close(block.sum(1).mean())
    for row in attention("a cat sat", by="role", from_="@-1", **chat):
        assert [row["weight"]] == close(weights[-1, owned[row["key_role"]]].sum())
    words = column(attention("a cat sat", by="word", from_="@-1", **chat), "key_word")
    assert [word for word in words if word.strip()] == re.sub("(</?s>)", r" \1 ", whole).split()


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "falcon with ALiBi"])
def test_the_working_gives_the_models_own_weights_or_is_refused(tiny_model, architecture):
    model = tiny_model("falcon", alibi=True) if "ALiBi" in architecture else tiny_model(architecture)
    options = {"model": model, "layer": 1, "head": 3, "from_": "@7", "explain": True}
    before = llmscope.logits(TEXT, model=model)
    if architecture in ("gpt_neo", "bloom", "mpt", "mamba"):
        with pytest.raises(llmscope.Error, match=r"code of its own|no token-by-token attention"):
            attention(TEXT, **options)
        assert llmscope.logits(TEXT, model=model) == before
        return
    rows, expected = attention(TEXT, **options), weights_of(model, TEXT)[1, 3, 7]
    scores = torch.tensor([-torch.inf if row["masked"] else row["scaled"] for row in rows])
    assert column(rows) == close(expected)
    assert scores.softmax(0).tolist() == close(expected)
    assert column(rows, "masked") == (expected == 0).tolist()
    assert llmscope.logits(TEXT, model=model) == before


def test_the_working_has_the_heads_real_query_keys_and_output(cli, tiny_model):
    folder = tiny_model("gpt2")
    layer, seen = stock.model(folder).transformer.h[1].attn, {}
    with (
        layer.c_attn.register_forward_hook(lambda _, given, output: seen.update(qkv=output[0])),
        layer.c_proj.register_forward_pre_hook(lambda _, given: seen.update(mixed=given[0][0])),
    ):
        weights_of(folder, TEXT)
    queries, keys, _ = seen["qkv"].view(-1, 3, 4, 8)[:, :, 2].unbind(1)
    rows = attention(TEXT, model=folder, layer=1, head=2, explain=True)
    assert column(rows, "dot") == close(keys @ queries[-1], 1e-4)
    assert column(rows, "scaled") == close(keys @ queries[-1] / 8**0.5, 1e-4)
    screen = cli.screen("attention", TEXT, "-m", folder, "--layer", 1, "--head", 2, "--explain", columns=120)
    [output] = [re.findall(r"-?\d\.\d+", line) for line in screen if re.match(r"[^=]*output[^=]*\d\.\d", line)]
    assert list(map(float, output)) == close(seen["mixed"][-1, 16:24], 1e-3)


def test_pythias_large_scores_can_be_explained(real):
    rows = attention(CAT, model=real(stock.PYTHIA), layer=-1, head=0, explain=True)
    assert column(rows) == close(weights_of(stock.PYTHIA, CAT)[-1, 0, -1], 1e-2)


def test_attention_that_is_not_the_textbooks_is_shown_but_not_explained(tmp_path, monkeypatch):
    """gpt-oss has a learned sink in its softmax, so its rows sum to less than 1."""
    monkeypatch.setitem(tiny.ARCHITECTURES, "gpt_oss", tiny.LLAMA_LIKE | {"num_local_experts": 4, "head_dim": 8})
    model = tiny.build(tmp_path, "gpt_oss")
    assert column(attention(TEXT, model=model, layer=0, head=1)) == close(weights_of(model, TEXT)[0, 1])
    for dtype in ("float32", "bfloat16"):
        with pytest.raises(llmscope.Error, match="a step beyond softmax"):
            attention(TEXT, model=model, layer=0, head=1, explain=True, dtype=dtype)


def test_an_encoder_looks_both_ways_and_reads_its_closing_token(real):
    model = real(stock.MINILM)
    ids = stock.ids(model, CAT)
    weights = stock_weights(encoder(model), ids)
    rows = attention(CAT, model=model, layer=2, head=5)
    assert column(rows) == close(weights[2, 5], 1e-4)
    assert (rows[0]["key_token"], rows[-1]["key_token"]) == ("[CLS]", "[SEP]")
    assert column(attention(f"[CLS] {CAT} [SEP]", model=model, layer=2, head=5, special=True)) == column(rows)
    [ahead] = attention(CAT, model=model, from_="cat", to="it", top=1)
    assert [ahead["weight"]] == close(weights[:, :, 2, 6].max(), 1e-4)
    [sink] = attention(CAT, model=model, find="sink", top=1)
    assert [sink["score"]] == close(weights[:, :, 1:-1, [0, -1]].sum(-1).mean(-1).max(), 1e-4)
    worked = attention(CAT, model=model, layer=2, head=5, from_="cat", explain=True)
    assert torch.tensor(column(worked, "scaled")).softmax(0).tolist() == close(weights[2, 5, 2], 1e-4)
    words = attention("unscrewing it 🦩s.", model=model, by="word", from_="@0")
    assert column(words, "key_word") == ["[CLS]", "unscrewing", "it", "🦩s.", "[SEP]"]


def test_an_encoders_limit_counts_its_closing_token(real):
    options = {"model": real(stock.MINILM), "layer": 0, "from_": "@-1"}
    with pytest.raises(llmscope.Error, match=r"has 513 tokens and .* at most 512"):
        attention("a " * 511, **options)
    tokens = column(attention("a " * 600, truncate=True, **options), "key_token")
    assert tokens == ["[CLS]", *["a"] * 510, "[SEP]"]


@pytest.mark.parametrize("architecture", ["gpt2", "bloom"])
def test_one_head_of_a_long_text_never_holds_every_layers_attention(tiny_model, architecture):
    sizes = {"n_layer": 8} if architecture == "bloom" else {"num_hidden_layers": 8, "max_position_embeddings": 1_024}
    made, alive = [], []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if function.__name__ == "softmax" and result.shape[-2:] == (1_024, 1_024):
                made.append(StorageWeakRef(result.untyped_storage()))
                alive.append(sum(not storage.expired() for storage in made))
            return result

    model = tiny_model(architecture, **sizes)
    with Watch():
        rows = attention("z" * 1_024, model=model, layer=6, head=1, from_="@-1")
    assert len(rows) == 1_024
    assert alive == [1] * 7  # each layer's is gone before the next is made, and the last layer never runs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"from_": "the"}, r"'the' occurs 2 times, at @0, @\d"),
        ({"from_": "dog"}, "not a word of the text"),
        ({"to": "@99"}, "--to @99 is out of range"),
        ({"from_": "cat", "to": "mat"}, "only looks back"),
        ({"layer": 2}, "--layer 2 is out of range"),
        ({"head": -5}, "--head -5 is out of range"),
    ],
)
def test_what_is_not_there_is_an_error(tiny_model, options, message):
    with pytest.raises(llmscope.Error, match=message):
        attention(TEXT, model=tiny_model(), **options)


@pytest.mark.parametrize(("text", "habit"), [("abc", "induction"), ("abc", "duplicate"), ("a", "previous")])
def test_a_text_that_cannot_show_a_habit_gets_no_score(tiny_model, text, habit):
    with pytest.raises(llmscope.Error, match="With no text, it makes its own"):
        attention(text, model=tiny_model(), find=habit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "all"}, "Name it, as in --layer"),
        ({"explain": True, "layer": 1}, "works through one head"),
        ({"explain": True, "layer": 1, "head": 1, "to": "a"}, "Leave out --find, --to and --by"),
        ({"find": "sink", "from_": "a"}, "Leave out --from and --to"),
        ({"find": "sink", "by": "word"}, "not for ranking heads"),
        ({"by": "role"}, "needs a chat"),
        ({"seed": 3}, "goes with --find"),
        ({"from_": ""}, "take a word"),
        ({"top": -1}, "--top must be"),
    ],
)
def test_flags_are_checked_before_a_model_is_looked_for(options, message):
    with pytest.raises(llmscope.Error, match=message):
        attention(TEXT, model="/no/such/folder", **options)


def test_a_bad_line_leaves_the_others_answered_and_aligned(cli, tiny_model):
    search = ("attention", "--from", "sat", "--to", "cat", "-n", 1, "--get", "query_token", "-m", tiny_model())
    run = cli(*search, stdin="the cat sat\nthe dog sat\na cat, it sat\n", status=2)
    assert [line[-2:] for line in run.out.splitlines()] == ["at", "", "at"]
    assert "line 2" in run.err
    assert "a number or all" in cli.error("attention", TEXT, "--head", "some")


@pytest.mark.parametrize("length", [1, 3, 12, 30, 80, 200])
def test_the_heatmap_stays_within_a_screen_at_any_length(cli, tiny_model, length):
    model = tiny_model("llama", max_position_embeddings=256)
    screen = cli.screen("attention", " the" * length, "-m", model, "--layer", 1, "--head", 0, env={"NO_COLOR": "1"})
    rows = [line for line in screen if re.match(r" +\d+ ␣th", line)]
    assert max(map(len, screen)) <= 80
    assert min(length, 30) <= len(rows) <= 70
    assert ("Each cell pools" in " ".join(line.strip() for line in screen)) == (len(rows) < length)


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("", "What each head does"),
        ("--layer 1 --head all", "head 3"),
        ("--layer 1 --head all --by role", "template"),
        ("--by role", "Who looks at whom"),
        ("--by word", "Each row is a word"),
        ("--from @-1", "others"),
        ("--to cat --by word", "What looks at"),
        ("--from sat --to cat", "To see one"),
        ("--find previous", "Previous-token heads"),
        ("--layer 0 --head 0 --explain", "softmax"),
    ],
)
def test_every_view_fits_a_narrow_screen_and_obeys_no_text(cli, tiny_model, flags, shown):
    arguments = ("attention", "\x1b[31m [b] the cat sat", "--chat", "-m", tiny_model("llama", chat_template=TEMPLATE))
    written = cli.on_terminal(*arguments, *flags.split(), columns=36, env={"NO_COLOR": "1"}).decode()
    assert shown in " ".join(written.split())
    assert "\x1b" not in written
    assert max(map(len, written.splitlines())) <= 36


def test_an_encoders_picture_does_not_speak_of_looking_back(cli, real):
    words = " ".join(" ".join(cli.screen("attention", CAT.lower(), "-m", real(stock.MINILM))).split())
    assert "looking both ways" in words
    assert "[CLS] or [SEP]" in words
    assert "looking back" not in words
