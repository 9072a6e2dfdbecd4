"""Input, output and exit status, which all commands share."""

import csv
import io
import json
import os
import re
import signal
import sys

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmscope
from llmscope.cli import app, parsing
from llmscope.views.formats import Csv, Tsv


@pytest.fixture
def tiny(tiny_model):
    return ("-m", tiny_model())


def test_lines_are_numbered_with_the_blank_ones_and_get_stays_aligned(cli, tiny):
    stdin = b"\xef\xbb\xbfone two\r\n\r\n  \nbad \xff byte\n" + b"x" * 99 + b"\nlast one"
    rows = cli.rows("logits", *tiny, "-n", 1, stdin=stdin, status=2)
    assert [(row["input"], row["text"]) for row in rows] == [(1, "one two"), (6, "last one")]
    run = cli("logits", *tiny, "-n", 1, "--get", "input", stdin=stdin, status=2)
    assert run.out == "1\n\n\n\n\n6\n"
    assert re.fullmatch(r"error: line 4: .*--encoding.*\nerror: line 5: .*99 tokens.* 64\b.*\n", run.err)


def test_what_looks_clean_but_gives_other_tokens_gets_a_note(cli, tiny):
    notes = cli("loss", *tiny, "--bos", stdin="café\na b \na\xa0b\ncafe\u0301\n").err
    assert re.findall(r"input (\d): the text has (.*),", notes) == [
        ("2", "white space at an end"),
        ("3", "a no-break space"),
        ("4", "a decomposed accent"),
    ]


def test_whole_input_loses_one_line_ending(cli, tiny):
    assert [row["text"] for row in cli.rows("loss", *tiny, "--whole", stdin="a\n\nb\n\n")] == ["a\n\nb\n"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(cli, tiny, encoding):
    stdin = "café one\ncafé two\n".encode(encoding)
    run = cli("loss", *tiny, "--get", "text", stdin=stdin, status=2)
    assert (run.out.strip(), "line 1" in run.err, "--encoding" in run.err) == ("", True, True)
    assert cli("loss", *tiny, "--get", "text", "--encoding", encoding, stdin=stdin).out == "café one\ncafé two\n"


def test_arguments_are_utf8_in_any_locale_and_bad_ones_are_errors(cli, tiny):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert cli("embed", "é", *tiny, "--get", "text", env=ascii_locale).out == "é\n"
    assert "not valid UTF-8" in cli.error("embed", b"\xff", *tiny)
    assert "not valid UTF-8" in cli.error("logits", "a", "--target", b"\xff", *tiny)


def test_a_files_name_as_an_argument_gets_a_note(cli, tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    assert "-i notes.txt" in cli("tokenize", "notes.txt", *tiny, cwd=tmp_path).err


def test_a_terminal_with_no_input_gets_the_usage(cli):
    assert cli.screen("logits")[0].startswith("Usage: llmscope logits")


def test_a_slow_producer_is_answered_line_by_line(cli, tiny):
    with cli.start("loss", *tiny, "--get", "text") as process:
        for line in (b"first line\n", b"second line\n"):
            process.stdin.write(line)
            process.stdin.flush()
            assert process.stdout.readline() == line
    assert process.returncode == 0


def test_many_lines_keep_their_order(cli, tiny):
    lines = "".join(f"{'ab ' * (n % 13)}{n}\n" for n in range(1500))
    assert cli("loss", *tiny, "--get", "text", stdin=lines).out == lines


def test_a_closed_pipe_ends_quietly(cli, tiny, tmp_path):
    (tmp_path / "big.txt").write_text("word " * 20_000)
    for arguments in (["-i", tmp_path / "big.txt"], [f"--input={tmp_path / 'big.txt'}"]):
        process = cli.start("tokenize", *tiny, *arguments)
        assert process.stdout.readline().startswith(b"input\t")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_every_format_holds_the_same_rows(cli, gpt2, tmp_path):
    text = 'a\t"b",\\n\r\n'
    arguments = ("loss", text, "--by", "token")
    rows = cli.rows(*arguments)
    assert rows == llmscope.loss(text, by="token")
    assert "".join(row["token"] for row in rows) == text
    cli(*arguments, "-o", tmp_path / "rows.json")
    document = json.loads((tmp_path / "rows.json").read_text())
    assert document["rows"] == rows
    [model] = document["meta"]["models"]
    assert (model["source"], len(model["commit"]), model["dtype"], model["start_token"]) == (gpt2, 40, "float32", None)
    assert (document["meta"]["version"], document["meta"]["units"]) == (llmscope.__version__, "nats")

    digits = json.loads((tmp_path / "rows.json").read_text(), parse_float=str)["rows"]
    as_text = [{field: "" if value is None else str(value) for field, value in row.items()} for row in digits]
    assert list(csv.DictReader(io.StringIO(cli(*arguments, "-f", "csv").out, newline=""))) == as_text
    header, *lines = cli(*arguments).out.removesuffix("\n").split("\n")
    assert [dict(zip(header.split("\t"), map(unescaped, line.split("\t")), strict=True)) for line in lines] == as_text


@given(st.lists(st.floats(allow_nan=False) | st.integers(-(2**63), 2**63) | st.none(), min_size=1))
def test_any_number_comes_back_exactly(numbers):
    cells = Tsv(["n"]).rows({"n": numbers}).decode().split("\n")[:-1]
    assert [type(number)(cell) if cell else None for cell, number in zip(cells, numbers, strict=True)] == numbers


def unescaped(cell):
    return re.sub(r"\\(.)", lambda found: {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}[found[1]], cell)


@given(st.lists(st.text(st.sampled_from('a \t\r\n\\",;é'), max_size=6), min_size=1, max_size=4))
def test_any_text_comes_back_from_tsv_and_csv(texts):
    columns = {"n": 1, "text": texts}
    lines = Tsv(["n", "text"]).rows(columns).decode().removesuffix("\n").split("\n")
    assert [unescaped(line.split("\t")[1]) for line in lines] == texts
    assert [row[1] for row in csv.reader(io.StringIO(Csv(["n", "text"]).rows(columns).decode(), newline=""))] == texts


def test_csv_never_holds_a_formula(cli, tiny):
    formulas, harmless = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =A1", "\t=A1"], ["-", "=", " +", "-3.5", "+1e-3", "a=b"]
    run = cli("embed", *tiny, "-f", "csv", "--get", "text", "--", *formulas, *harmless[1:])
    assert [row["text"] for row in csv.DictReader(io.StringIO(run.out))] == [f"'{f}" for f in formulas] + harmless[1:]
    assert "6 cells" in run.err
    assert Csv(["a", "b"]).rows({"a": ["-"], "b": (-1.5, -2.0)}) == b"-,-1.5 -2.0\r\n"


def test_an_output_file_is_replaced_only_by_a_whole_result(cli, tiny, tmp_path):
    output = tmp_path / "out.tsv"
    output.write_text("precious")
    output.chmod(0o600)
    assert "is an input" in cli.error("loss", *tiny, "-i", output, "--lines", "-o", output)
    with output.open() as stdin:
        assert cli.start("loss", *tiny, "-o", output, stdin=stdin).wait() == 2
    cli.error("loss", "a", "-m", tmp_path / "missing", "-o", output)
    cli.error("logits", "x" * 99, *tiny, "-o", output)
    for interruption, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        with cli.start("loss", *tiny, "-o", output) as process:
            process.stdin.write(b"a line\n")
            process.stdin.flush()
            assert process.stderr.readline().startswith(b"note:")
            process.send_signal(interruption)
            assert process.wait() == status
    assert (output.read_text(), os.listdir(tmp_path)) == ("precious", ["out.tsv"])
    cli("loss", "a b", *tiny, "-o", output)
    assert (output.read_text()[:5], output.stat().st_mode & 0o777) == ("input", 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_an_error(cli, tiny):
    with open("/dev/full", "wb") as full, cli.start("tokenize", "a", *tiny, stdout=full) as process:
        assert (process.stderr.read(), process.wait()) == (b"error: No space left on device\n", 2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("logits a -T nan", "-T must be 0 or more"),
        ("logits a -T inf", "-T must be 0 or more"),
        ("logits a --top-p 1.5", "--top-p must be from 0 to 1"),
        ("logits a -n x", "--top"),
        ("logits a --get nope", "The fields are: input, model, text"),
        ("logits a -f xml", "-f must be one of"),
        ("logits a -o x.xlsx", "names no format"),
        ("logits a -f csv -o x.json", "does not match"),
        ("logits a --system b", "--chat"),
        ("logits a --device tpu", "--device must be"),
        ("logits a --tpo 3", "--top"),
        ("logits -i missing.txt", "missing.txt: No such file"),
        ("logits -i .", "Is a directory"),
        ("logits --encoding klingon", "not a text encoding"),
        ("generate a --seed 99999999999999999999999", "too large"),
        ("generate a --match (", "not a regular expression"),
        ("generate a --max-rate 0.1", "needs --match"),
        ("loss a --window 8 --stride 8", "--stride must be less"),
        ("loss a --total --by word", "--total"),
        ("tokenize a --ids --count", "only one of"),
        ("logit a", "logits"),
    ],
)
def test_bad_flags_are_one_line_before_any_model_is_looked_for(fresh_cli, tmp_path, arguments, said):
    error = fresh_cli.error(*arguments.split(), env={"LLMSCOPE_MODEL": "/no/such/model"}, cwd=tmp_path)
    assert (said in error, error.count("\n")) == (True, 1), error
    assert not list(tmp_path.glob("**/*.*"))


def test_a_traceback_is_there_when_asked_for(cli):
    with cli.start("logits", "a", "-m", "gpt-4", env={"LLMSCOPE_DEBUG": "1"}) as process:
        assert b"Traceback" in process.stderr.read()


@pytest.mark.parametrize("arguments", ["--help", "tokenize a", "tokenize a -m gpt-4o", "embed cat", "similarity a b"])
def test_light_commands_never_import_torch_or_transformers(cli, gpt2, arguments):
    imported = imports_of(cli, *arguments.split(), *["-f", "table"] * ("--help" not in arguments), keep_alive=0)
    assert "msgspec" in imported
    assert not imported & {"torch", "transformers"}


def test_a_warm_command_in_a_pipe_imports_nothing_slow(cli, gpt2):
    cli("logits", "a")
    slow = {"torch", "numpy", "tokenizers", "rich", "typer", "pydantic", "huggingface_hub", "subprocess"}
    assert not imports_of(cli, "logits", "a", keep_alive=300) & slow


def imports_of(cli, *arguments, keep_alive):
    settings = {"PYTHONPROFILEIMPORTTIME": "1", "LLMSCOPE_KEEP_ALIVE": str(keep_alive)}
    return set(re.findall(r"\| +(\w+)", cli(*arguments, env=settings).err))


TYPER = app.build(("logits", "loss", "tokenize"), caller=lambda command, values: (command, values))
WORDS = (
    "-m -n -T --top-k --by --bos --no-bos --lines --whole --each --target --dtype -f - -- a word 3 -1 0.5 1e3 float32"
)


@given(
    st.sampled_from(["logits", "loss", "tokenize"]),
    st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=2), max_size=3),
)
@hypothesis.settings(max_examples=600)
def test_the_plain_reader_agrees_with_typer_wherever_it_answers(command, parts):
    arguments = [command, *(word for part in parts for word in part)]
    if plain := parsing.read_plainly(arguments):
        assert plain == TYPER.main(arguments, "llmscope", standalone_mode=False)


def test_the_plain_reader_takes_ordinary_command_lines():
    _, values = parsing.read_plainly(["logits", "a", "-T", "1", "-T", "2", "--no-bos", "b", "-n", "-1"])
    assert [values[name] for name in ("texts", "temperature", "bos", "top")] == [["a", "b"], [1, 2], False, -1]


def test_the_shell_can_complete_commands_and_flags(cli):
    def completions(line):
        env = {"_LLMSCOPE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return cli(env=env).out.split()

    assert (completions("llmscope lo"), completions("llmscope logits --tem")) == (["logits", "loss"], ["--temperature"])
