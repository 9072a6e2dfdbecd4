import json
import random
from pathlib import Path

import pytest
import stock
import tiktoken
import tiny
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import llmscope
from llmscope.core.files import locate
from llmscope.core.hub_tokenizer import HubTokenizer

AWKWARD = ["<|endoftext|>", " ", "  ", "\n", "\r\n", "\t", "'s", " the", "🦩", "鬱", "ก้", "e\u0301", "123456", "\0"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=8), max_size=12).map("".join)


@pytest.fixture(params=[stock.GPT2, "cl100k_base", "o200k_base"], scope="module")
def lossless(request, real):
    return real(request.param, "tokenizer")


def library_ids(name, text):
    if name.endswith("_base"):
        return tiktoken.get_encoding(name).encode_ordinary(text)
    library = stock.tokenizer(name)
    library.encode_special_tokens = True
    try:
        return library.encode(text).ids
    finally:
        library.encode_special_tokens = False


def pieces(text, model, **options):
    return [row["token"] for row in llmscope.tokenize(text, model=model, **options)]


def test_the_reference_table(cli, real):
    models = [real(name, "tokenizer") for name in ("gpt2", "gpt-4", "gpt-4o")]
    arguments = ["tokenize", "unbelievable", " unbelievable", "bonjour", " Paris", *(f"-m{name}" for name in models)]
    table = {}
    for row in cli.rows(*arguments):
        table.setdefault((row["input"], row["model"]), []).append(row["id"] if row["input"] == 4 else row["token"])
    assert list(table) == [(number, model) for number in (1, 2, 3, 4) for model in models]
    assert list(table.values()) == [
        *(["un", "bel", "iev", "able"], ["un", "belie", "vable"], ["un", "bel", "ievable"]),
        *([" unbelievable"], [" unbelievable"], [" unbelievable"]),
        *(["bon", "j", "our"], ["bon", "jour"], ["bonjour"]),
        *([6342], [12366], [12650]),
    ]
    screen = [line.split() for line in cli.screen(*arguments, env={"NO_COLOR": "1"})]
    assert ["un│bel│iev│able", "un│belie│vable", "un│bel│ievable"] in screen
    assert ["6342", "12366", "12650"] in screen
    assert ["vocabulary", "50,257", "vocabulary", "100,277", "vocabulary", "200,019"] in screen
    assert cli("tokenize", "The capital of France is", "-m", "gpt-4o", "--ids").out == "976 9029 328 10128 382\n"


@given(text=texts)
def test_ids_are_the_librarys_own_and_pieces_spell_the_text(lossless, text):
    rows = llmscope.tokenize(text, model=lossless)
    assert [row["id"] for row in rows] == library_ids(lossless, text)
    assert b"".join(bytes.fromhex(row["bytes"]) for row in rows) == text.encode()
    assert all(bytes.fromhex(row["bytes"]) in text[row["start"] : row["end"]].encode() for row in rows)
    [ids] = llmscope.tokenize(text, model=lossless, show="ids")
    [decoded] = llmscope.tokenize(" ".join(map(str, ids["ids"])), model=lossless, show="text")
    assert decoded["text"] == text


def test_any_text_survives_ids_and_decode_in_a_pipe(cli, lossless):
    text = "".join(random.Random(0).choices([*AWKWARD, "\x1b[31m", "\ufeff", "word"], k=300)) + "\n"
    ids = cli("tokenize", "--ids", "-m", lossless, stdin="a" + text).out
    assert cli("tokenize", "--decode", "-m", lossless, stdin=ids).out == "a" + text


def test_a_token_that_splits_a_character_shows_its_bytes(gpt2):
    rows = llmscope.tokenize("a🦩", model=gpt2)
    assert [(row["token"], row["start"], row["end"]) for row in rows] == [
        ("a", 0, 1),
        (r"\xf0\x9f", 1, 2),
        (r"\xa6", 1, 2),
        (r"\xa9", 1, 2),
    ]


def test_special_token_text_is_text_unless_asked(cli, lossless):
    text = "files end with <|endoftext|> here"
    assert "<|endoftext|>" not in pieces(text, lossless)
    assert "<|endoftext|>" in pieces(text, lossless, special=True)
    assert "--special" in cli("tokenize", text, "-m", lossless).err


def test_a_unigram_vocabulary_keeps_special_text_as_text_too(real):
    model = real(stock.T5, "tokenizer")
    found = pieces("a</s>b", model, bos=False)
    assert "</s>" not in found
    assert pieces("a</s>b", model, bos=False, special=True).count("</s>") == 1


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        (stock.BERT, "Unscrewing it", [("[CLS]", None, None), ("un", 0, 2), ("##sc", 2, 4)]),
        (stock.T5, "Unscrewing it", [(" Un", 0, 2), ("s", 2, 3), ("cre", 3, 6)]),
        (stock.SMOLLM2, "a  1 b   22", [("a", 0, 1), ("  ", 1, 3), ("1", 3, 4)]),
    ],
)
def test_other_kinds_of_tokenizer_show_true_pieces_and_offsets(real, model, text, expected):
    rows = llmscope.tokenize(text, model=real(model, "tokenizer"))
    assert [row["id"] for row in rows] == stock.ids(model, text)
    assert [(row["token"], row["start"], row["end"]) for row in rows[:3]] == expected


@pytest.mark.parametrize(
    ("model", "text", "said"),
    [
        (stock.SMOLLM2, "a\x04!", "drops U+0004"),
        (stock.PYTHIA, "cafe\u0301", r"reads 'cafe\u0301' as 'caf\xe9'"),
        (stock.BERT, "Hello", "reads 'Hello' as 'hello'"),
        (stock.BERT, "a 🦩", "does not know U+1F9A9"),
        (stock.T5, "a 鬱", "does not know U+9B31"),
    ],
)
def test_lost_or_changed_text_gets_the_models_ids_and_a_note(real, model, text, said):
    rows = llmscope.tokenize(text, model=real(model, "tokenizer"))
    assert [row["id"] for row in rows] == stock.ids(model, text)
    assert said in " ".join(rows.notes)
    assert not llmscope.tokenize("plain words", model=model).notes


def test_hidden_text_gets_a_pointer_to_scan(gpt2):
    assert "llmscope scan" in llmscope.tokenize("hi\U000e0068\U000e0069", model=gpt2).notes[0]
    assert not llmscope.tokenize("a family 👨\u200d👩\u200d👧", model=gpt2).notes


def test_offsets_stay_true_after_a_dropped_byte(real):
    rows = llmscope.tokenize("a\x04!", model=real(stock.SMOLLM2, "tokenizer"))
    assert [(row["token"], row["start"], row["end"]) for row in rows] == [("a", 0, 1), ("!", 2, 3)]


def test_stored_truncation_and_padding_are_off(real):
    counts = llmscope.tokenize(["two words", "word " * 1000], model=real(stock.MINILM, "tokenizer"), show="count")
    assert [row["count"] for row in counts] == [4, 1002]


def test_the_start_token_is_never_there_twice(tiny_model):
    model = tiny_model(spaced=True, chat_template="{{ bos_token }}{{ messages[0].content }}")
    for options in [{}, {"bos": True}, {"chat": True}, {"chat": True, "bos": True}]:
        assert pieces("the cat", model, **options).count("<s>") == 1
        assert pieces("<s>the cat", model, special=True, **options | {"chat": False}).count("<s>") == 1
    assert "<s>" not in pieces("the cat", model, bos=False) + pieces("the cat", model, bos=False, chat=True)


def test_a_million_spaces_give_a_clear_error(cli, real):
    error = cli.error("tokenize", "--count", "-m", real("gpt-4o", "tokenizer"), stdin=" " * 1_000_000)
    assert error.count("\n") == 1
    assert "long unbroken run" in error


@pytest.mark.parametrize(("ids", "said"), [("100261", "no token with the id 100261"), ("-3", "-3"), ("9" * 30, "ids")])
def test_decoding_what_is_no_token_is_an_error(cli, real, ids, said):
    assert said in cli.error("tokenize", "--decode", "-m", real("gpt-4", "tokenizer"), stdin=ids)


def test_decode_takes_unquoted_ids_and_lines(cli, gpt2):
    assert cli("tokenize", "--decode", 464, 3139).out == "The capital"
    assert cli("tokenize", "--decode", "--lines", stdin="[464, 3139]\n\n464\n").out == "The capital\n\nThe\n"


def test_documents_keep_every_character_and_lines_stay_aligned(cli, gpt2):
    assert cli("tokenize", "--ids", stdin="\ufeffa\r\nb\n").out == "64 201 198 65 198\n"
    assert cli("tokenize", "--count", stdin="").out == "0\n"
    assert cli("tokenize", "--count", "--lines", stdin="a b\r\n\nc").out == "2\n\n1\n"


def test_files_are_counted_one_by_one_against_a_limit(cli, gpt2, tmp_path):
    (tmp_path / "short").write_text("a b")
    (tmp_path / "long").write_text("a b c d")
    arguments = ("tokenize", "-i", "short", "-i", "long", "--count", "--fail-over")
    assert cli(*arguments, 4, cwd=tmp_path).out == "2\tshort\n4\tlong\n"
    assert cli(*arguments, 3, cwd=tmp_path, status=1).err == "found: long has 4 tokens in gpt2, over the limit of 3.\n"
    rows = cli.rows(*arguments, 9, cwd=tmp_path)
    assert [(row["path"], row["count"]) for row in rows] == [("short", 2), ("long", 4)]


@pytest.mark.parametrize("kind", ["o200k_base", stock.GPT2, stock.T5, "spaced", "merges across spaces"])
def test_a_long_document_in_parts_has_the_tokens_of_the_whole(cli, real, tiny_model, tmp_path, kind):
    words = [*AWKWARD[1:-1], " cat", " sat", "the", ".", "\n\n", "\nword"]
    text = "".join(random.Random(1).choices(words, k=450_000))
    if kind == "spaced":
        model = tiny_model(spaced=True)
    elif kind == "merges across spaces":
        library, model = tokenizers.Tokenizer(tokenizers.models.BPE()), str(tmp_path)
        library.train_from_iterator([text[:3000]], tokenizers.trainers.BpeTrainer(vocab_size=200, show_progress=False))
        library.save(f"{model}/tokenizer.json")
    else:
        model = real(kind, "tokenizer")
    assert len(text) > 1 << 20
    assert cli("tokenize", "--ids", "-m", model, stdin=text).out.split() == list(map(str, library_ids(model, text)))
    if kind == "o200k_base":
        rows = cli("tokenize", "-m", model, "--get", "position,end", stdin=text).out.splitlines()
        assert rows[-1] == f"{len(rows) - 1}\t{len(text)}"
        assert cli("tokenize", "-m", model, "--count", stdin=text).out == f"{len(rows)}\n"


def final_pieces(text, model):
    """Where each word's merges end, leaving out any last step that only looks the whole word up."""
    words = []
    for row in llmscope.tokenize(text, model=model, show="trace"):
        if row["step"] == 0:
            words.append(row["pieces"])
        elif row["rank"] is not None:
            assert len(row["pieces"]) == len(words[-1]) - 1
            assert row["token"] in row["pieces"]
            words[-1] = row["pieces"]
    return [piece for word in words for piece in word]


@given(text=texts)
def test_a_trace_ends_in_the_tokenizers_own_tokens(lossless, text):
    assert final_pieces(text, lossless) == pieces(text, lossless)


@given(text=st.text("the cat sonm🦩", max_size=30))
def test_a_sentencepiece_style_trace_does_too(tiny_model, text):
    model = tiny_model(spaced=True)
    assert final_pieces(text, model) == pieces(text, model, bos=False)


def test_a_traces_ranks_are_lines_of_the_merge_list(gpt2):
    with open(f"{stock.folder(gpt2)}/tokenizer.json") as file:
        merges = json.load(file)["model"]["merges"]
    for row in llmscope.tokenize("unbelievable", model=gpt2, show="trace")[1:]:
        assert merges[row["rank"] - 1] == f"{row['left']} {row['right']}"


def test_only_bpe_can_be_traced(real):
    with pytest.raises(llmscope.Error, match="WordPiece"):
        llmscope.tokenize("a", model=real(stock.BERT, "tokenizer"), show="trace")


def test_a_repository_with_no_tokenizer_json_is_converted(tmp_path):
    tiny.byte_tokenizer().model.save(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    [row] = llmscope.tokenize("the cat sat", model=tmp_path, show="ids")
    assert row["ids"] == tiny.byte_tokenizer().encode("the cat sat").ids


@pytest.mark.parametrize("name", [stock.T5, stock.XLM_ROBERTA])
def test_a_tokenizer_that_marks_every_word_does_so_in_running_text_too(real, name):
    tokenizer, library = HubTokenizer(locate(real(name, "tokenizer"), Path())), stock.tokenizer(name)
    plain = library.encode("New York\n is big ", add_special_tokens=False)
    assert tokenizer.ids(" New York\n is big ", continuing=True) == plain.ids
    assert tokenizer.ids("ing big", continuing=True) == library.encode("Sleeping big").ids[-3:-1]


def test_special_tokens_far_into_a_text_are_followed_as_the_library_has_it(tiny_model):
    model, text = tiny_model(spaced=True), "the cat sat " * 4000 + "</s>the end <unk>"
    rows = llmscope.tokenize(text, model=model, special=True, show="ids")
    assert (rows[0]["ids"], rows.notes) == (stock.ids(model, text), [])
