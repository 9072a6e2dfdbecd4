"""What people bring by accident, tried on every command: each answers, or says what is wrong and harms nothing."""

import io
import json
import math
import re
import resource
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import get_args

import msgspec
import pytest
import safetensors.torch
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import llmscope
from llmscope import calc
from llmscope.analysis.neighbors import signed_words
from llmscope.cli.calc.reading import matrix
from llmscope.cli.parsing import COMMANDS, commands_in, parameters_of
from llmscope.cli.tables import read_table
from llmscope.cli.text_files import TextFile
from llmscope.core.prompts import Prompt
from llmscope.core.selecting import select
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input, Message, pick
from llmscope.views.drawing.lines import faint
from llmscope.views.drawing.table import Column, table, text
from llmscope.worker import protocol

CORPUS = "".join(f"the cat {n} sat on the mat.\n" for n in range(40))
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
BY_LINE = ["tokenize --lines", "embed", "attention", "logits", "generate", "loss", "lens", "attribute"]
BY_LINE += ["calc bow", "calc classify -i examples.csv"]
DEEP = "[" * 100_000 + "]" * 100_000


@pytest.fixture
def run(cli, tiny_model, tmp_path):
    """A command line, on a tiny model and in a folder of its own. It is killed after 10 seconds of computing."""
    (tmp_path / "examples.csv").write_text("text,label\ncat,pet\nbank,money\n")
    settings = {"LLMSCOPE_MODEL": tiny_model(chat_template=TEMPLATE), "LLMSCOPE_OFFLINE": "1"}

    def run(line, env=None, disk=None, **options):
        def limit():
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
            if disk:
                resource.setrlimit(resource.RLIMIT_FSIZE, (disk, disk))

        return cli(*shlex.split(line), env=settings | (env or {}), cwd=tmp_path, preexec_fn=limit, **options)

    return run


@pytest.fixture(scope="module", autouse=True)
def _started(cli, tiny_model):
    """Or the worker would inherit a command's limits."""
    cli("tokenize", "a", "-m", tiny_model())


@pytest.mark.parametrize("command", BY_LINE)
def test_nul_is_text_and_a_line_that_is_not_utf8_fails_alone_in_any_locale(run, command):
    ascii_only = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run(f"{command} -f jsonl", stdin=b"caf\xc3\xa9\n\xff\n \na\0x\ncat\n", env=ascii_only, status=2)
    assert re.findall("error: (.*?)\\.", done.err) == ["line 2: this is not valid utf-8"]
    assert {1, 4} <= {json.loads(row)["input"] for row in done.stdout.splitlines()} <= {1, 4, 5}


@pytest.mark.parametrize(
    ("line", "stdin", "said"),
    [
        ("logits ''", "", "no tokens"),
        ("embed ''", "", "no tokens"),
        ("similarity ''", "", "at least two"),
        ("bpe", " \n", "no words"),
        ("train", " \n", "no text"),
        ("calc softmax", " \n", "at least one number"),
        ("similarity", b"a\n\xff\nb", "line 2: this is not valid utf-8"),
        ("bpe", b"a\n\xff", "line 2: this is not valid utf-8"),
        ("train", b"a\n\xff", "line 2: this is not valid utf-8"),
        ("tokenize --decode", "1\0", "is not one"),
        ("tokenize --messages -", DEEP, "not a chat"),
        ("train --messages -", DEEP, "not a chat"),
        ("loss --column a", f'{{"a": "b c"}}\n{{"a": {DEEP}}}', "line 2: .*nested too deeply"),
        ("logits -i /dev/zero", "", "limit of 32,000,000"),
        ("similarity", "a\n" * 5_001, "at most 5,000"),
        ("similarity --layer all", "a\n" * 501, "at most 500"),
        ("calc cosine", "1]" + " " * 200_000 + "x", "not a number"),
        ("tokenize --encoding \udcff", "a", "--encoding .* is not a text encoding"),
        ("logits a --device cuda:01", "", "--device must be"),
        ("generate a --match a{99999999999}", "", "--match is not a regular expression"),
        (f"generate a --match '{'(' * 2_000}{')' * 2_000}'", "", "--match is not a regular expression"),
        ("bpe aaa --save out -o out", "", "-o must be outside"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refusal_names_its_cause(run, line, stdin, said):
    assert re.search(f"error: .*{said}", run(line, stdin=stdin, status=2).err)


def numeric_flags():
    """Each flag that is declared as a float, so a new one is tried too."""
    before = {"generate": "a --match a", "logits": "a", "train": "a", "softmax": "1 2", "norm": "1 2", "positions": ""}
    for name in set(COMMANDS) - {"explore"}:
        for subcommand, command in commands_in(name).items():
            for parameter in parameters_of(command):
                kind, flag = get_args(parameter.annotation)
                if "float" in re.findall(r"\w+", str(kind)):
                    yield name, subcommand, before[subcommand or name], flag.names[0]


@pytest.mark.parametrize(("name", "subcommand", "arguments", "flag"), sorted(numeric_flags()))
def test_a_flag_refuses_what_is_no_number(run, name, subcommand, arguments, flag):
    for value in ("nan", "inf"):
        assert f"{flag} must be" in run(f"{name} {subcommand or ''} {arguments} {flag} {value}", status=2).err


@pytest.mark.parametrize(
    ("line", "stdin", "last"),
    [
        ("calc bow --no-lemmas --get count", "a" + "\u0301\u0316" * 100_000, "1"),
        (
            "tokenize --count --column text --get count",
            "text" + "".join(f",c{n}" for n in range(100_000)) + "\na\n",
            "1",
        ),
        ("calc bow --no-lemmas --column text --get count", "text,b\n" + 'x","b\n' * 25_000, "1"),
        ("tokenize --count --messages -", json.dumps([{"role": "user", "content": "a"}] * 40_000), r"\d+"),
    ],
    ids=["accents", "columns", "quotes", "messages"],
)
def test_no_shape_of_input_is_quadratic(run, line, stdin, last):
    assert re.search(rf"\b{last}\s*$", run(f"{line} --no-worker" if "tokenize" in line else line, stdin=stdin).out)


def test_training_on_carriage_returns_gets_a_note():
    rows = llmscope.train(CORPUS.replace("\n", "\r"), steps=1, width=8, window=4)
    assert "learns each \\r" in " ".join(rows.notes)


def test_a_pattern_that_would_never_finish_is_refused(run):
    done = run(r"generate a --max-tokens 60 --match '(.|.|..)*(.*)*\1[^\s\S]'", status=2)
    assert "--match takes too long" in done.err


def test_numbers_at_the_ends_of_the_floats(run):
    assert calc.cosine([[5e-324, 5e-324], [1, 0]])[0]["angle"] == pytest.approx(45)
    for size in (1e-160, 1e-200):
        assert [row["output"] for row in calc.norm([size, 3 * size], eps=0)] == pytest.approx([-1, 1])
    assert "= 1.00e+310" in run("calc loss 1e-310 -f table").out


@pytest.mark.parametrize(
    "line",
    [
        "embed cat dog",
        "similarity cat dog hat",
        "similarity cat dog --explain",
        "attention 'the cat sat'",
        "attention 'the cat sat' --layer 0 --head 0 --from @-1 --explain",
        "logits the --target cat --target dog",
        "generate the --max-tokens 2 --seed 1 --trace --explain",
        "loss 'the cat' --by token --explain",
        "loss 'the cat' 'the dog'",
        "lens the",
        "lens the --neurons",
        "attribute the",
        "inspect",
        "calc softmax 1 2 1e40",
        "calc loss 0.5 1e-300",
        "calc mlp --activation none",
        "calc cosine 1,2 3,4",
        "calc attention",
        "calc positions",
        "calc compute --params 70B",
    ],
)
def test_a_picture_fits_20_columns(run, line):
    drawn = run(f"{line} -f table", env={"COLUMNS": "20"}).out.splitlines()
    assert drawn
    assert [each for each in drawn if cell_len(each) > 20] == []


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=6, unique=True), st.integers(10, 60))
def test_a_table_of_any_width_has_every_number_whole(numbers, width):
    columns = [text("", [faint("50,252 others")]), *(Column("", [str(number)]) for number in numbers)]
    drawn = ["".join(span.text for span in spans) for spans in table(columns, width)]
    assert max(map(len, drawn)) <= width
    assert [each for each in re.findall(r"[\d,]+", " ".join(drawn)) if each != "50,252"] == list(map(str, numbers))


@pytest.mark.parametrize(
    ("weight", "command", "options"),
    [
        ("wte", "embed", {}),
        ("wte", "embed", {"plot": True}),
        ("wte", "embed", {"neighbors": True}),
        ("wte", "similarity", {}),
        ("wpe", "embed", {"positions": True}),
        ("wte", "logits", {}),
        ("h.1.mlp.c_proj", "lens", {}),
    ],
)
def test_damaged_weights_are_called_that(tiny_model, tmp_path, weight, command, options):
    path = Path(shutil.copytree(tiny_model("gpt2"), tmp_path / "model"), "model.safetensors")
    weights = safetensors.torch.load(path.read_bytes())
    weights[f"transformer.{weight}.weight"][:] = math.nan
    safetensors.torch.save_file(weights, path)
    with pytest.raises(Error, match="weights are damaged"):
        getattr(llmscope, command)("" if weight == "wpe" else ["the", "cat"], model=path.parent, **options)


def test_a_config_that_does_not_match_the_weights_is_called_that(tiny_model, tmp_path):
    path = Path(shutil.copytree(tiny_model(), tmp_path / "model"), "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"intermediate_size": 64}))
    with pytest.raises(Error, match=r"do not have the sizes in its config\.json"):
        llmscope.logits("a", model=path.parent)


@pytest.mark.parametrize("line", ["fetch", "inspect", "train a -m", "scan examples.csv -m"])
def test_no_network(run, tmp_path, line):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": str(tmp_path / "cache")}
        env |= {"HF_HUB_OFFLINE": "0", "LLMSCOPE_OFFLINE": "0", "LLMSCOPE_KEEP_ALIVE": "0"}
        assert "could not download acme/tiny" in run(f"{line} acme/tiny", env=env, status=2).err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("embed -o old.npy", "old.npy could not be written"),
        ("embed -o old.safetensors", "old.safetensors could not be written"),
        ("bpe --save new", "new could not be saved"),
        ("train --window 4 --save new", "could not be written to.*TMPDIR"),
    ],
)
def test_a_full_disk_leaves_things_as_they_were(run, tmp_path, line, said):
    for name in ("old.npy", "old.safetensors"):
        (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert re.search(said, run(line, stdin=CORPUS, disk=600, status=2).err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("module", ["msgspec", "datetime", "numpy", "regex"])
def test_ctrl_c_during_an_import(tmp_path, module):
    """msgspec's extension imports datetime, and does not notice if that fails."""
    script = f"""
import signal, sys
from llmscope.cli.main import main

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
main()
"""
    command = [sys.executable, "-c", script, "calc", "classify", "cat", "-i", "-", "-o", tmp_path / "out.csv"]
    done = subprocess.run(command, input=b"text,label\ncat,pet\nbank,money\n", capture_output=True, check=False)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (130, b"", [])


@given(st.text('ab,;\t"\n\r {}:\0', max_size=30), st.sampled_from(["", "a\n", "a,b\n", "a\tb\n", '{"a": "b"}\n']))
def test_any_table_is_read_or_refused(tmp_path_factory, body, header):
    path = tmp_path_factory.getbasetemp() / "any-table"
    path.write_bytes((header + body).encode())
    try:
        found = read_table(TextFile(str(path), "utf-8"), "a")
        rows = list(found.rows)
    except Error as error:
        said = str(error)
    else:
        said = path.name
        assert {len(row.cells) for row in rows} <= {len(found.columns)}
        assert [row.line for row in rows] == sorted({row.line for row in rows})
    assert path.name in said


@given(st.text("ab -+−\t", max_size=12))
def test_any_analogy_is_refused_or_loses_no_letter(typed):
    try:
        terms = signed_words(typed)
    except BadInput:
        return
    assert len(terms) > 1
    assert re.findall("[ab]", "".join(word for _, word in terms)) == re.findall("[ab]", typed)


@given(st.integers(-9, 9) | st.integers(), st.integers(1, 8))
def test_positions_and_layers_count_as_python_does(index, count):
    prompt = Prompt("a" * count, [0] * count, [*range(count)], [*range(1, count + 1)])
    for choose in (lambda: [pick("--layer", index, count)], lambda: select(prompt, f"@{index}", "--from")):
        if -count <= index < count:
            assert list(choose()) == [range(count)[index]]
        else:
            with pytest.raises(Error, match=str(index)):
                choose()


@given(
    st.lists(st.lists(st.floats(allow_nan=False), min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from([",", ", ", " "]),
    st.sampled_from([";", " ; ", "\n", "], [", "]["]),
)
def test_a_typed_matrix_is_read_back(rows, between, between_rows):
    assert matrix(["[" + between_rows.join(between.join(map(repr, row)) for row in rows) + "]"], "m") == rows


@given(st.lists(st.text("a\0\né猫🙂", max_size=20), max_size=4), st.binary(max_size=20), st.data())
def test_a_workers_message_arrives_whole_or_not_at_all(texts, cwd, data):
    inputs = [Input(at, each, each, [Message("user", each)]) for at, each in enumerate(texts)]
    call = protocol.Call("logits", msgspec.Raw(b"\x80"), inputs, 0, cwd, 1.5)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        protocol.send(ours, call)
        sent = theirs.recv(65_536)
    assert protocol.receive(io.BytesIO(sent), protocol.ASKS) == call
    with pytest.raises(EOFError):
        protocol.receive(io.BytesIO(sent[: data.draw(st.integers(0, len(sent) - 1))]), protocol.ASKS)
