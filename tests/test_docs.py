"""The README and the docs: their examples run, their links lead somewhere, and what is generated is fresh.

A page's `sh` blocks run in order as one script, and so do its `python` blocks. Every command must succeed, unless
its comment says `# status 1`. A command that cannot run here goes in a `text` block, and must still parse.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import product, takewhile
from pathlib import Path

import pytest

from llmscope.cli.app import build

ROOT = Path(__file__).parent.parent
PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DOWNLOADS = {
    "weights": ["distilgpt2", "smollm2", "pythia", "bert", "minilm"],
    "tokenizer": ["gpt-4", "gpt-4o"],
}
# Training takes a minute or more, and a hundred samples nearly as long. The last of a repeated flag counts, so this
# cuts each run to one small step, and each sample to two tokens.
WRAPPER = f"""#!/bin/sh
[ "$1" = train ] && set -- "$@" --steps 1 --batch 1
[ "$1" = generate ] && set -- "$@" --max-tokens 2
exec {shlex.quote(sys.executable)} -P -m llmscope "$@"
"""
SENTENCES = [
    f"The {animal} {deed} the {thing} before noon."
    for animal, deed, thing in product(
        ["heron", "otter", "badger", "goat", "wren"],
        ["found", "painted", "hid", "mended", "sold"],
        ["ladder", "kettle", "lantern", "basket", "gate"],
    )
]
CHATS = [
    {"messages": [{"role": "user", "content": "What happened?"}, {"role": "assistant", "content": sentence}]}
    for sentence in SENTENCES[:4]
]
FILES = {
    "README.md": "# Otters\n\nA page about otters.\n",
    "chats.jsonl": "".join(json.dumps(chat) + "\n" for chat in CHATS),
    "corpus.txt": "\n".join(SENTENCES) + "\n",
    "examples.csv": "text,topic\nThe goalkeeper saved it,sport\nThe bank raised its rates,money\n",
    "held-out.txt": "\n".join(SENTENCES[::40]) + "\n",
    "pairs.csv": "question,answer\nWho hid the kettle?,The otter hid it.\n",
    "prompt.txt": "Name a bird.\n",
    "prompts/system.txt": "Answer in one word.\n",
    "sentences.txt": "\n".join(SENTENCES[::50]) + "\n",
    "stimuli.csv": "item,sentence\n01,The old man the boats.\n02,The old men row boats.\n",
}


def code(page, language):
    return "".join(body for kind, body in BLOCK.findall(PAGES[page].read_text()) if kind == language)


def prose(path):
    return BLOCK.sub("", path.read_text())


@pytest.fixture
def run(cli, tmp_path):
    """Runs a program in a folder of example files, with `llmscope` on its path."""
    folder, wrapper = tmp_path / "work", tmp_path / "llmscope"
    wrapper.write_text(WRAPPER)
    wrapper.chmod(0o755)
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    env = cli.environment | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    return lambda *words: subprocess.run(words, cwd=folder, env=env, input="", capture_output=True, text=True)


@pytest.mark.parametrize(("page", "language"), [each for each in product(PAGES, ["sh", "python"]) if code(*each)])
def test_examples_run(run, real, gpt2, page, language):
    script = code(page, language)
    for need, names in DOWNLOADS.items():
        for name in filter(script.__contains__, names):
            real(name, need)
    if language == "python":
        done = run(sys.executable, "-c", script)
    else:
        script = re.sub(r"  +# status 1\b.*", " && exit 1 || test $? = 1", script)
        done = run("bash", "-euxo", "pipefail", "-c", script)  # -x names the command that failed
    assert done.returncode == 0, done.stderr
    assert "error:" not in done.stderr


def command_lines(path):
    """The arguments of each llmscope command that is shown but not run."""
    shown = "".join(body for kind, body in BLOCK.findall(path.read_text()) if kind not in ("sh", "python"))
    quoted = re.findall(r"`(?:llmscope |(?=calc \w+ ))([a-z]+ [^`]*--?\w[^`]*)`", prose(path))
    for rest in [*re.findall(r"(?:^|[ (])llmscope ([a-z].*)", shown.replace("\\\n", ""), re.MULTILINE), *quoted]:
        lexer = shlex.shlex(rest, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        yield list(takewhile(lambda word: word not in ("|", "||", "&&", "<", ">", ")", ";"), lexer))


def test_commands_that_are_not_run_still_parse():
    app = build(caller=lambda command, values: "parsed")
    lines = [words for path in PAGES.values() for words in command_lines(path) if "--help" not in words]
    assert ["explore"] in lines
    for words in lines:
        assert app.main(list(words), "llmscope", standalone_mode=False) == "parsed", words


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (path, target)
        for path in PAGES.values()
        for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(path)))
        if "://" not in target
    ]
    assert len(links) > 50
    for path, target in links:
        name, _, anchor = target.partition("#")
        linked = path.parent / name if name else path
        assert linked.exists(), f"{path.name}: {target}"
        assert not anchor or anchor in anchors(linked), f"{path.name}: {target}"


def test_the_reference_is_up_to_date(run):
    fresh = run(sys.executable, ROOT / "scripts/reference.py").stdout
    assert fresh == PAGES["docs/commands.md"].read_text(), "run `make reference`"
    assert fresh.count("--truncate`") == 1


def test_every_picture_comes_from_a_command_in_the_guide():
    drawn = re.findall(r"^```\n\n!\[.+\]\(pictures/(.+)\)$", PAGES["docs/guide.md"].read_text(), re.MULTILINE)
    assert sorted(drawn) == sorted(os.listdir(ROOT / "docs/pictures"))


def test_a_picture_is_redrawn_from_the_last_command_above_it(run, cli, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```sh\nfalse\n```\n\n```sh\nlogit=2\nllmscope calc softmax $logit 1  # two\n```\n\n![Bars](a.svg)\n"
    )
    assert run(sys.executable, ROOT / "scripts/pictures.py", page).returncode == 0
    assert (tmp_path / "a.svg").read_text() == cli("calc", "softmax", 2, 1, "-f", "svg", env={"COLUMNS": ""}).out

    page.write_text("```sh\nllmscope calc softmax two\n```\n\n![Bars](a.svg)\n")
    assert "a.svg could not be drawn" in run(sys.executable, ROOT / "scripts/pictures.py", page).stderr
