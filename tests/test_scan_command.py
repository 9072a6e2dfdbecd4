"""`llmscope scan` on files and folders: statuses, what is skipped, SARIF and the picture."""

import gzip
import json
import os
import py_compile

import attrs
import pytest
import sarif_om
from test_scan import tags

from llmscope.cli.text_files import PART

HIDDEN = f"Hello.{tags('obey [me](x) {0}')} Bye.\n"


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("text", "statuses"), [("fine", [0, 0, 0]), ("a \u200b", [1, 0, 0]), ("[INST]", [1, 1, 0]), (HIDDEN, [1, 1, 1])]
)
def test_fail_on(cli, text, statuses):
    levels = [["--fail-on", "low"], [], ["--fail-on", "high"]]
    assert [cli("scan", *level, stdin=text, status=None).status for level in levels] == statuses


def test_fields(cli):
    [row] = cli.rows("scan", stdin="\ufeffa\u200bb", status=1, env={"LLMSCOPE_MODEL": "not-used"})
    fields = ["input", "model", "path", "line", "column", "kind", "severity", "codepoints", "decoded", "tokens"]
    assert list(row) == fields
    assert list(row.values()) == [1, None, "-", 1, 2, "invisible", "medium", "U+200B", None, None]


def test_only_git_and_binary_files_are_skipped(cli, folder):
    suspects = [".hidden/a", "BM.bmp", "node_modules/b.png", "pdf", "z.exe"]
    starts = ["", "BM", "", "%PDF-1.4\n%µ¶\n", "MZ\x01"]
    files = {name: start + HIDDEN for name, start in zip(suspects, starts, strict=True)}
    root = folder(files | {".git/config": HIDDEN, "a.gz": gzip.compress(b"x"), "m.py": "x = 1"})
    py_compile.compile(root / "m.py")
    (root / "loop").symlink_to(root)
    run = cli("scan", ".", "--get", "path,kind", cwd=root, status=1)
    assert [line.split("\t")[0] for line in run.out.splitlines() if line.endswith("tags")] == suspects
    assert "skipped 1 .git folder, 2 binary files." in run.err


def test_what_cannot_be_read_is_an_error_and_the_rest_is_scanned(cli, folder):
    root = folder({"bmw": "ok\nBMW café".encode("cp1252"), "good": HIDDEN, "wide": HIDDEN.encode("utf-16")})
    (root / "link").symlink_to("nowhere")
    os.mkfifo(root / "pipe")
    run = cli("scan", ".", "missing", "--get", "path", cwd=root, status=2)
    assert run.out == "good\n"
    for cause in ("bmw, line 2: this is not valid utf-8", "wide, line 1", "link: No such", "pipe is a", "missing: No"):
        assert cause in run.err
    assert cli("scan", "wide", "--encoding", "utf-16", "--get", "column", cwd=root, status=1).out == "7\n"


def test_nothing_read_is_not_clean(cli, folder):
    root = folder({"binary/a.gz": gzip.compress(b"x")})
    (root / "empty").mkdir()
    assert "no file was read" in cli.error("scan", root / "empty")
    assert "1 binary file" in cli.error("scan", root / "binary")
    assert "not valid utf-8" in cli.error("scan", root / "binary/a.gz")
    assert "not a text encoding" in cli.error("scan", root, "--encoding", "nope")


def test_a_model_that_cannot_be_had_is_not_clean(cli, real):
    missing = ["-m", "nobody/nothing", "--offline"]
    assert "nobody/nothing" in cli.error("scan", *missing, stdin="fine")
    gpt2 = real("openai-community/gpt2", "tokenizer")
    [row] = cli.rows("scan", *missing, "-m", gpt2, stdin="<|endoftext|>", status=2)
    assert (row["model"], row["kind"], row["tokens"]) == (gpt2, "special-token", 1)


def test_a_file_that_is_scanned_is_not_overwritten(cli, folder):
    root = folder({"a.tsv": "mine"})
    assert "is an input" in cli.error("scan", root, "-o", root / "a.tsv")


def test_a_message_across_two_parts(cli, folder):
    root = folder({"long": "line\n" * 1000 + "x" * (PART - 5010) + HIDDEN + HIDDEN})
    rows = cli.rows("scan", root, status=1)
    assert [(row["line"], row["column"]) for row in rows] == [(1001, PART - 5003), (1002, 7)]
    assert {row["decoded"] for row in rows} == {"obey [me](x) {0}"}


def require_sarif(value, kind):
    """Every object has the properties that Microsoft's classes, generated from the schema, require and allow."""
    kinds = {
        "runs": "Run",
        "driver": "ToolComponent",
        "rules": "ReportingDescriptor",
        "shortDescription": "MultiformatMessageString",
        "toolExecutionNotifications": "Notification",
    }
    fields = {field.metadata["schema_property_name"]: field for field in attrs.fields(getattr(sarif_om, kind))}
    assert {name for name, field in fields.items() if field.default is attrs.NOTHING} <= set(value) <= set(fields)
    for name, inner in value.items():
        for each in inner if isinstance(inner, list) else [inner]:
            if isinstance(each, dict) and name != "properties":
                require_sarif(each, kinds.get(name) or name[0].upper() + name[1:].removesuffix("s"))


def test_sarif(cli, folder):
    root = folder({"a b/é.md": "🦩" + HIDDEN + "[INST]", "bad": b"\xff"})
    log = json.loads(cli("scan", ".", "-f", "sarif", cwd=root, status=2).stdout)
    require_sarif(log, "SarifLog")
    [run] = log["runs"]
    first, second = run["results"]
    assert (log["version"], first["level"], second["level"]) == ("2.1.0", "error", "warning")
    assert run["tool"]["driver"]["rules"][second["ruleIndex"]]["id"] == second["ruleId"] == "chat-marker"
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b/%C3%A9.md"},
        "region": {"startLine": 1, "startColumn": 8, "endColumn": 24},
    }
    assert first["message"]["text"].endswith(r"obey \[me\](x) {{0}}")
    [invocation] = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert "bad, line 1" in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_clean_sarif_by_extension(cli, tmp_path):
    cli("scan", "-o", tmp_path / "out.sarif", stdin="fine")
    [run] = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    assert (run["results"], run["invocations"][0]["executionSuccessful"]) == ([], True)


def test_the_picture(cli, folder):
    root = folder({"a": HIDDEN + "cv\u202efdp.exe(\n" + tags("\x1b[2J"), "b": "fine"})
    screen = [" ".join(line.split()) for line in cli.screen("scan", root)]
    at = screen.index("what you see Hello. Bye.")
    assert screen[at + 1] == "what the model reads Hello.⟦obey [me](x) {0}⟧ Bye."
    assert "what you see cv)exe.pdf" in screen
    assert r"what the model reads ⟦\x1b[2J⟧" in screen
    assert "3 findings in 1 of 2 files: 3 high" in screen
    assert cli.screen("scan", root / "b") == [" 1 file read, and nothing found."]
    assert max(len(line) for line in cli.screen("scan", root, columns=30) if not line.startswith("found")) <= 30


def test_an_endless_file_is_given_up(cli):
    assert "/dev/zero" in cli.error("scan", "/dev/zero")
