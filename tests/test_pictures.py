"""What holds for every view on a terminal."""

import os
import pty
import re
import shlex

import pytest
from rich.cells import cell_len

HOSTILE = "[/INST] [red] :cat: \x1b]0;x\x07\r\u2060\u202e 鬱 مرحبا"
VIEWS = [
    "tokenize {text}",
    "tokenize {text} -m {other}",
    "tokenize {text} a -m {other} --count",
    "tokenize {text} --trace",
    "embed {text} b",
    "similarity {text} b",
    "similarity {text} b c",
    "attention {text}",
    "logits {text} --top-p 0.5",
    "logits {text} -T 1 -T 2 -m {other}",
    "logits a --target {text} --target b",
    "logits {text} --each",
    "logits {text} --explain",
    "generate {text} --max-tokens 5",
    "generate {text} --max-tokens 5 --top-k 3 --seed 1 --trace",
    "generate {text} --max-tokens 5 --samples 3 --seed 1 --match a -m {other}",
    "loss {text} --bos",
    "loss {text} b --bos",
    "loss {text} --by word",
    "loss {text} b -m {other}",
    "loss {text} -m {other}",
    "loss b --context {text} --explain",
]


@pytest.fixture(params=VIEWS)
def arguments(request, tiny_model):
    values = {"{text}": HOSTILE, "{other}": tiny_model(spaced=True, max_position_embeddings=99)}
    return [*(values.get(word, word) for word in shlex.split(request.param)), "-m", tiny_model()]


@pytest.mark.parametrize(("columns", "env"), [(80, {}), (40, {"NO_COLOR": "1"})])
def test_views_fit_and_pass_on_no_terminal_codes(cli, arguments, columns, env):
    written = cli.on_terminal(*arguments, columns=columns, env=env).decode()
    assert "error" not in written
    assert not (env and "\x1b[3" in written)
    lines = re.sub(r"\x1b\[[\d;]*m|\r[━┈].*?\x1b\[K|\r\x1b\[K", "", written).split("\r\n")
    assert len(lines) > 3
    for line in lines:
        assert line.isprintable(), line
        assert line.startswith("note:") or cell_len(line) <= columns, line


def test_text_is_shown_literally_and_columns_stay_aligned(cli, real):
    model = real("gpt-4o", "tokenizer")
    screen = cli.screen("tokenize", HOSTILE + " 中文\n", "-m", model, columns=140, env={"NO_COLOR": "1"})
    strip = next(line for line in screen if "INST" in line)
    assert r"[/INST]␣[red]␣:cat:␣\x1b]0;x\x07\r\u2060\u202e" in strip.replace("│", "")
    rows = [row for line in screen if (row := re.match(r" +\d+  \S+ +\d+", line))]
    assert len(rows) > 15
    assert len({cell_len(row[0]) for row in rows}) == 1
    assert any("↵" in row[0] for row in rows)


@pytest.mark.parametrize("form", ["-f tsv", "-f csv", "-f json", "--get token"])
def test_machine_formats_on_a_terminal_are_harmless_too(cli, gpt2, form):
    assert b"\x1b" not in cli.on_terminal("tokenize", "\x1b[2J", *form.split(), env={"NO_COLOR": "1"})
    assert b"\x1b" not in cli.on_terminal("tokenize", "--decode", "215", env={"NO_COLOR": "1"})


def test_a_narrow_terminal_cuts_no_number(cli, gpt2):
    screen = cli.screen("logits", "The capital of France is", "-n", 5, columns=20)
    assert [found for line in screen for found in re.findall(r"[\d.]+%", line)][4:] == ["3.22%", "75.67%"]


def test_a_final_line_break_is_pointed_out(cli, gpt2, tmp_path):
    (tmp_path / "text").write_text("a\n")
    assert "ends in a line break" in cli.screen("tokenize", "-i", tmp_path / "text")[-1]


def test_long_work_shows_progress_and_time_left(cli, endless, tmp_path):
    ours, theirs = pty.openpty()
    with cli.start(*endless, "-o", tmp_path / "out.csv", stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        written = b""
        while b"left" not in written:
            written += os.read(ours, 1000)
        process.terminate()
    assert re.search(rb"\d+%  [\d:]+ left", written)
