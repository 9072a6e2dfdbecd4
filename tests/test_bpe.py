import json
import random
import tracemalloc
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from llmscope import bpe
from llmscope.cli import text_files
from llmscope.cli.commands.bpe import Corpus
from llmscope.cli.flags import InputFlags
from llmscope.errors import Error
from llmscope.schema import bpe as schema

TEXTBOOK = " ".join(["low"] * 5 + ["lower"] * 2 + ["newest"] * 6 + ["widest"] * 3)
corpora = (st.text("aab ", max_size=80) | st.text("abé🦩\u0301\\<0x> \n\x1c\u3000", max_size=80)).filter(str.split)


def slowly(text, merges):
    """The definition: count everything again at each step. Returns the merges and the words as they end."""
    words, learned = [list(word) for word in text.split()], []
    for _ in range(merges):
        counts = Counter(pair for word in words for pair in pairwise(word))
        if not counts:
            break
        pair = max(counts, key=counts.get)  # the first of the largest
        learned.append((*pair, counts[pair]))
        for word in words:
            at = 0
            while at < len(word) - 1:
                if (word[at], word[at + 1]) == pair:
                    word[at : at + 2] = ["".join(pair)]
                at += 1
    return learned, words


def merges_in(rows):
    return [(row["left"], row["right"], row["count"]) for row in rows]


def test_the_hand_worked_merges(cli):
    assert cli("bpe", TEXTBOOK, "--merges", 6).out.splitlines() == [
        "step\tleft\tright\ttoken\tcount",
        "1\te\ts\tes\t9",
        "2\tes\tt\test\t9",
        "3\tl\to\tlo\t7",
        "4\tlo\tw\tlow\t7",
        "5\tn\te\tne\t6",
        "6\tne\tw\tnew\t6",
    ]


@settings(max_examples=300)
@given(corpora, st.integers(0, 40))
@example("aaaaaaa aaa abababab baab", 12)
def test_merges_are_those_of_the_slow_definition(text, merges):
    assert merges_in(bpe(text, merges=merges)) == slowly(text, merges)[0]


def test_hundreds_of_merges_with_many_ties():
    text = "".join(random.Random(0).choices("eeettaoins  ", k=3000))
    assert merges_in(bpe(text, merges=300)) == slowly(text, 300)[0]


@given(corpora, st.integers(0, 40), st.text())
@example("a▁b a▁b", 2, " <0x41>\x00 ▁\r\n")
def test_a_saved_tokenizer_cuts_as_the_merges_do_and_loses_nothing(tmp_path_factory, text, merges, other):
    folder = tmp_path_factory.mktemp("saved")
    bpe(text, merges=merges, save=folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert [tokenizer.encode(word).tokens for word in text.split()] == slowly(text, merges)[1]
    for whole in (text, other):
        assert tokenizer.decode(tokenizer.encode(whole).ids) == whole


def test_tokenize_loads_what_was_saved(cli, tmp_path):
    cli("bpe", TEXTBOOK, "--merges", 6, "--save", "new", cwd=tmp_path)
    model = ("-m", tmp_path / "new", "--no-worker")
    assert [row["token"] for row in cli.rows("tokenize", "lowest newer", *model)] == [
        "low",
        "est",
        " ",
        "new",
        "e",
        "r",
    ]
    strange = "  Zoë 🦩\tlow\r\n"
    ids = cli("tokenize", "--ids", *model, stdin=strange)
    assert cli("tokenize", "--decode", *model, stdin=ids.out).out.startswith(strange)
    assert "not an empty folder" in cli.error("bpe", "x", "--save", tmp_path / "new")


def test_a_token_that_would_be_read_as_a_byte_is_not_saved(tmp_path):
    with pytest.raises(Error, match="--merges 4"):
        bpe("<0x41>", merges=5, save=tmp_path / "new")
    assert list(tmp_path.iterdir()) == []


def test_all_inputs_are_one_corpus_and_no_word_spans_two(cli, tmp_path):
    (tmp_path / "a.txt").write_text("\ufeffab ab")
    (tmp_path / "b.csv").write_text("id,text\n1,ab \n2,abc\n")
    expected = [("a", "b", 4), ("ab", "c", 1)]
    assert merges_in(cli.rows("bpe", "ab", "-", "-i", tmp_path / "a.txt", stdin="abc")) == expected
    assert merges_in(bpe(["ab ab", "", "ab", "abc"])) == expected
    table = cli("bpe", "-i", tmp_path / "b.csv", "--column", "text", "--merges", 2, "-f", "json")
    assert (merges_in(json.loads(table.out)["rows"]), table.err) == ([("a", "b", 2), ("ab", "c", 1)], "")


def tally_of(path):
    [chunk] = Corpus(InputFlags(files=[str(path)]), documents=True).chunks()
    return chunk.records[0].input.words


@pytest.mark.parametrize("part", [1, 2, 3, 7])
def test_words_survive_the_cuts_between_parts(tmp_path, monkeypatch, part):
    text = " newest  low\r\nunbelievable low 🦩é"
    (tmp_path / "corpus").write_bytes(text.encode())
    monkeypatch.setattr(text_files, "PART", part)
    assert list(tally_of(tmp_path / "corpus").items()) == list(Counter(text.split()).items())


def test_the_corpus_is_never_held(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "PART", 4096)
    (tmp_path / "corpus").write_text("internationalisation characteristically " * 50_000)
    tracemalloc.start()
    words = tally_of(tmp_path / "corpus")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(words.values()) == [50_000, 50_000]
    assert peak < 500_000  # of 2 MB


def test_running_out_of_pairs_is_noted():
    rows = bpe("abc", merges=5)
    assert [row["token"] for row in rows] == ["ab", "abc"]
    assert "after 2 of the 5 merges" in rows.notes[0]


def test_refusals(cli, tmp_path, monkeypatch):
    assert "--merges must be from 0" in cli.error("bpe", "a", "--merges", -1)
    assert "no words" in cli.error("bpe", stdin=" \n")
    (tmp_path / "bad.txt").write_bytes(b"fine\ncaf\xe9")
    failed = cli("bpe", "fine", "-i", tmp_path / "bad.txt", "--save", tmp_path / "new", status=2)
    assert "line 2" in failed.err
    assert not failed.out
    assert not (tmp_path / "new").exists()
    monkeypatch.setattr(schema, "MOST_CHARACTERS", 10)
    with pytest.raises(Error, match="more than 10 characters"):
        bpe("abcdef ghijkl")


def test_no_torch_is_imported(cli, tmp_path):
    imported = cli("bpe", TEXTBOOK, "--save", tmp_path, "-f", "table", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "tokenizers" in names
    assert "torch" not in names


def test_the_picture_shows_the_words_changing(cli):
    lines = [line.split() for line in cli.screen("bpe", TEXTBOOK, "--merges", 6)]
    assert ["l│o│w", "l│o│w│e│r", "n│e│w│e│s│t", "w│i│d│e│s│t"] in lines
    assert ["3", "l", "+", "o", "→", "lo", "7", "lo│w", "lo│w│e│r", "n│e│w│est", "w│i│d│est"] in lines
    assert ["tokens", "in", "all", "79", "35"] in lines


@pytest.mark.parametrize("columns", [30, 80])
def test_pictures_fit_and_pass_on_no_codes(cli, columns):
    large = "".join(random.Random(0).choices("abcdefg ", k=3000))
    for text in (TEXTBOOK + " \x1b[2J[red] " + "long" * 30, large):
        lines = cli.screen("bpe", text, "--merges", 150 if text is large else 20, columns=columns)
        assert max(map(len, lines)) <= columns
        assert ("120 more" if text is large else "\\x1b") in "".join(lines)
