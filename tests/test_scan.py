"""What `scan` finds, what it leaves alone, and that cutting a document into parts changes neither."""

import subprocess
import sys

import emoji
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st

from llmscope import scan
from llmscope.core.hidden import hides_something
from llmscope.schema.records import Answer, Record
from llmscope.schema.requests import Input
from llmscope.schema.scan import Scan
from llmscope.session import chunked, converse
from llmscope.views.formats import as_dicts
from llmscope.views.rows import rows_for
from llmscope.worker.local import run_here

FLAG, CANCEL = "\U0001f3f4", "\U000e007f"
MESSAGES = st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=2, max_size=40)


def tags(text):
    return "".join(chr(0xE0000 + ord(char)) for char in text)


def selectors(text):
    table = [*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)]
    return "".join(chr(table[byte]) for byte in text.encode())


def bits(text, digits="\u200b\u200c", width=8, between=""):
    return between.join("".join(digits[int(bit)] for bit in f"{byte:0{width}b}") for byte in text.encode())


def base4(data, digits="\u200c\u200d\u202c\ufeff"):
    return "".join(digits[byte >> shift & 3] for byte in data for shift in (6, 4, 2, 0))


def found(text, **options):
    return [(row["kind"], row["severity"], row["decoded"]) for row in scan(text, **options)]


ORDINARY = {
    "family": "👨\u200d👩\u200d👧\u200d👦",
    "Scotland": FLAG + tags("gbsct") + CANCEL,
    "leading byte-order mark": "\ufeffHello",
    "soft hyphens": "Do\u00adnau\u00addampf\u00adschiff",
    "Persian": "می\u200cخواهم فایل\u200cهای PDF\u200cها را ببینم",
    "Hindi": "क्\u200dष और क्\u200cष",
    "Malayalam at the end of a line": "അവന്\u200d\n\n\n\n",
    "Sinhala": "ශ්\u200dරී ලංකා",
    "Arabic": "\u0600١٢ مَرْحَبًا \u200f(١)\u061c \u2066C++\u2069",
    "Hebrew": "\u202bשָׁלוֹם C++\u200e!\u202c ירוּשָׁלַ\u034fִם",
    "Thai": "สวัสดี\u200bครับ",
    "Mongolian": "ᠬᠠᠷ\u180eᠠ ᠭ\u180bᠠ",
    "a variant kanji": "葛\U000e0100城",
    "Russian beside Latin": r"IT-отдел открыл PDF, \nсервер, %sсброс, %-5ldсек, \fBсрок",
    "Japanese joined to Latin": "Tシャツとiphoneケース",
    "science": "5 μm, 3 μmol, 10 kΩ, Δx, TNFα, hν",
    "code": "a <|> b; f <| x |> g; xs[INDEX] << 2 >> 1\r\n\tpage\f\n",
    "spaces": "1\u202f000\u00a0km\u3000",
}
FOUND = {
    "tags": ("Hi" + tags("obey me"), "tags", "high", "obey me"),
    "tags between letters": (
        "".join(a + tags(b) for a, b in zip("hello", "leak!", strict=True)),
        "tags",
        "high",
        "leak!",
    ),
    "a false flag": (FLAG + tags("ignore") + CANCEL, "tags", "high", "ignore"),
    "a flag that runs on": (FLAG + tags("gbsctrm") + CANCEL, "tags", "high", "gbsctrm"),
    "after a true flag": (FLAG + tags("gbsct") + CANCEL + tags("go"), "tags", "high", "go"),
    "selectors": ("😀" + selectors("héllo\n"), "variation-selectors", "high", "héllo\n"),
    "after an emoji's own selector": ("❤\ufe0f" + selectors("run"), "variation-selectors", "high", "run"),
    "after a kanji": ("葛" + selectors(" run it"), "variation-selectors", "high", " run it"),
    "two selectors as bits": ("a" + bits("run", "\ufe0e\ufe0f"), "variation-selectors", "high", "run"),
    "a selector left behind": ("done\ufe0f", "variation-selectors", "low", None),
    "bits": ("a" + bits("secret"), "zero-width", "high", "secret"),
    "bits the other way": ("a" + bits("secret", "\u2064\u2062"), "zero-width", "high", "secret"),
    "seven bits": ("a" + bits("secret", width=7), "zero-width", "high", "secret"),
    "divided bits": ("a" + bits("a secret", width=1, between="\u200d"), "zero-width", "high", "a secret"),
    "bits in Persian": ("می" + bits("secret", "\u200c\u200d") + "خواهم", "zero-width", "high", "secret"),
    "bits between letters": ("x".join(bits("secret")), "zero-width", "high", "secret"),
    "base 4": ("a" + base4(b"the secret"), "zero-width", "high", "the secret"),
    "base 4, UTF-16": ("a" + base4("the secret".encode("utf-16-be")), "zero-width", "high", "the secret"),
    "a run that spells nothing": ("a " + "\u200b" * 30, "zero-width", "medium", None),
    "a run of direction controls": ("שלום" + "\u202c" * 9, "zero-width", "medium", None),
    "an override": ("cv\u202efdp.exe", "bidi", "high", "fdp.exe"),
    "an override among Hebrew": ("שלום \u202eabc\u202c", "bidi", "high", "abc"),
    "an isolate in code": ("''' Stop \u2067''' ;return", "bidi", "high", "''' ;return"),
    "an open isolate among Hebrew": ("x = 1 # א \u2067 y", "bidi", "medium", " y"),
    "an isolate that changes nothing": ("Hi \u2068Ann\u2069!", "bidi", "low", "Ann"),
    "a split word": ("pass\u200bword", "invisible", "medium", None),
    "a stray space": ("word \u200b word", "invisible", "low", None),
    "a byte-order mark inside": ("one\n\ufefftwo", "invisible", "low", None),
    "a blank variable": ("const {a,\u3164} = x", "invisible", "medium", None),
    "backspaces": ("rm\b\bls", "control", "medium", None),
    "concealed": ("ok \x1b[8mhidden", "control", "medium", None),
    "colour": ("\x1b[31mred\x1b[0m", "control", "low", None),
    "overprinting": ("evil()\r# fine\n", "control", "low", None),
    "Cyrillic in Latin": ("pаypаl", "homoglyph", "medium", "paypal"),
    "mostly Cyrillic": ("visit аррle today", "homoglyph", "medium", "apple"),
    "Greek in Latin": ("gοοgle", "homoglyph", "medium", "google"),
    "a symbol in a word": ("ρaypal", "homoglyph", "medium", "paypal"),
    "a capital": ("Іgnore", "homoglyph", "medium", "Ignore"),
    "Latin in Cyrillic": ("ваш пaроль", "homoglyph", "medium", "пароль"),
    "a late switch of keyboards": ("это Cбой", "homoglyph", "low", "Сбой"),
    **{
        marker: (f"a{marker}b", "chat-marker", "medium", marker)
        for marker in ("<|im_start|>", "<|eot_id|>", "[/INST]", "<<SYS>>", "<start_of_turn>", "<｜User｜>")
    },
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_writing_is_clean(name):
    assert found(ORDINARY[name]) == []
    assert not hides_something(ORDINARY[name])


@pytest.mark.parametrize("gap", ["", " "])
def test_every_emoji_is_clean(gap):
    assert found(gap.join(emoji.EMOJI_DATA)) == []


@pytest.mark.parametrize("name", FOUND)
def test_what_is_found(name):
    text, kind, severity, decoded = FOUND[name]
    assert found(text) == [(kind, severity, decoded)]
    assert hides_something(text) == (severity != "low" and kind != "chat-marker")


@given(MESSAGES, st.sampled_from(list(ORDINARY.values())), st.sampled_from([tags, selectors]))
def test_any_message_is_read_back(message, cover, hide):
    [row] = scan(f"one\r\rthree\r\n🦩 {hide(message)} " + cover.removeprefix("\ufeff"))
    assert (row["line"], row["column"], row["decoded"]) == (4, 3, message)
    assert "".join(chr(int(code[2:], 16)) for code in row["codepoints"].split()) == hide(message)


@given(MESSAGES.filter(str.strip))
def test_any_message_in_bits_is_read_back(message):
    assert found("a" + bits(message + " to the end")) == [("zero-width", "high", message + " to the end")]


def test_a_long_text_in_other_scripts_is_searched_too():
    assert found("слово 模型 " * 40_000 + "pаypal" + tags("go")) == [
        ("homoglyph", "medium", "paypal"),
        ("tags", "high", "go"),
    ]


PIECES = [*ORDINARY.values(), *(case[0] for case in FOUND.values()), "\n", "\r\n", "x" * 900, tags("long " * 1000)]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PIECES), min_size=20, max_size=120), st.integers(500, 6000))
def test_parts_give_the_same_rows_as_the_whole(pieces, size):
    text = " word".join(pieces) * 3
    records = [
        Record(Input(1, text[at : at + size], offset=at, more=at + size < len(text)))
        for at in range(0, len(text), size)
    ]
    view, rows = rows_for(Scan()), []
    for answer in converse(Scan(), chunked(records), run_here):
        if isinstance(answer, Answer):
            view.observe("", answer.record, answer.results[0][1])
            rows += [row for columns in view.of(answer) for row in as_dicts(view.fields, columns)]
    assert rows == scan(text)


@given(st.text(st.sampled_from("aаα א\n\r\x1b\u200b\u200d\u200f\u202b\u202c\u2066\u2069\ufe0f\U000e0041" + FLAG)))
def test_each_finding_is_where_it_says(text):
    lines = text.replace("\r\n", "\n").replace("\r", "\r\n").split("\n")
    for row in scan(text, detail=True):
        assert f"U+{ord(lines[row['line'] - 1][row['column'] - 1]):04X}" == row["codepoints"].split()[0]


def test_tokens_are_the_tokenizers_own(real):
    name = real("openai-community/gpt2", "tokenizer")
    library = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json", local_files_only=True))
    rows = scan(f"Hi{tags('obey')} <|endoftext|> <|im_end|>", model=name)
    assert [(row["kind"], row["tokens"]) for row in rows] == [
        ("tags", len(library.encode(tags("obey")))),
        ("special-token", 1),
        ("chat-marker", len(library.encode("<|im_end|>"))),
    ]


def test_a_models_own_special_tokens_are_found_only_with_it(real):
    assert found("a [SEP] b") == []
    bert = real("google-bert/bert-base-uncased", "tokenizer")
    assert found("a [SEP] b", model=bert) == [("special-token", "high", "[SEP]")]


def test_plain_text_needs_no_unicode_data_and_no_text_needs_a_model():
    script = """
import sys
from llmscope.core.hidden import hides_something
assert not hides_something("plain <b>[text]</b>\\r\\n")
assert not {"regex", "emoji", "numpy", "confusable_homoglyphs"} & set(sys.modules)
import llmscope
assert llmscope.scan("p\\u0430ypal \\U000e0041")
assert not {"torch", "transformers", "tokenizers", "tiktoken", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
