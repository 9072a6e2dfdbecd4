"""Finding a word or a position among a prompt's tokens."""

from pathlib import Path

import pytest
import stock
from hypothesis import given
from hypothesis import strategies as st

from llmscope.core.model import Model
from llmscope.core.prompts import Prompter
from llmscope.core.selecting import select
from llmscope.core.store import Store
from llmscope.errors import BadInput
from llmscope.schema.requests import Input, TextRequest

WORDS = ["bank", "banks", "embank", "unscrewing", "né", "a", "7"]
STORE = Store()


@pytest.fixture(scope="module")
def read(real):
    def prompt(text, model=stock.GPT2, limit=None, **options):
        request, item = TextRequest(**options), Input(1, text)
        prompter = Prompter(Model(real(model, "tokenizer"), request, Path("/"), STORE), request, lambda *_: None)
        return prompter.fit(item, prompter.read(item), limit)

    return prompt


@pytest.mark.parametrize("model", [stock.GPT2, stock.BERT])
@given(
    parts=st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", ". ", ", ", "\n"])), min_size=1),
    word=st.sampled_from(WORDS),
)
def test_a_word_is_found_where_the_library_has_its_characters(read, model, parts, word):
    text = "".join(each + gap for each, gap in parts)
    starts = [sum(len(w + gap) for w, gap in parts[:at]) for at, (each, _) in enumerate(parts) if each == word]
    encoding = stock.tokenizer(model).encode(text)
    expected = [
        [at for at, (left, right) in enumerate(encoding.offsets) if left < start + len(word) and start < right]
        for start in starts
    ]
    if len(expected) == 1:
        assert list(select(read(text, model), word, "--word")) == expected[0]
    else:
        problem = (
            f"occurs {len(expected)} times, at @{expected[0][-1]}, @{expected[1][-1]}" if expected else "not a word"
        )
        with pytest.raises(BadInput, match=problem):
            select(read(text, model), word, "--word")


@pytest.mark.parametrize(
    ("text", "choice", "positions"),
    [
        ("By the bank.", "bank", [2]),
        ("By the bank.", ".", [3]),
        ("By the bank.", "the bank", [1, 2]),
        ("By the bank.", "@0", [0]),
        ("By the bank.", "@-1", [3]),
        ("a (b) [c]", "(b)", [1, 2, 3]),
        ("大人の", "人", [1]),
    ],
)
def test_words_phrases_and_positions(read, text, choice, positions):
    assert list(select(read(text), choice, "--word")) == positions


def test_positions_count_the_start_token_and_follow_truncation(read):
    assert select(read("By the bank.", bos=True), "bank", "--word") == range(3, 4)
    prompt = read("bank one two three bank", limit=3, truncate=True)
    assert select(prompt, "bank", "--word") == range(2, 3)
    with pytest.raises(BadInput, match="does not read"):
        select(prompt, "one", "--word")


@pytest.mark.parametrize(
    ("choice", "problem"),
    [
        ("@9", "--from @9 is out of range"),
        ("@-9", "out of range"),
        ("the", "Did you mean 'The'"),
        ("cafe", "not a word"),
        ("", "not a word"),
    ],
)
def test_what_is_not_there(read, choice, problem):
    with pytest.raises(BadInput, match=problem):
        select(read("The cafe\u0301"), choice, "--from")
