"""The explorer, driven by Textual's pilot. What it shows is compared with what its own shell command prints."""

import asyncio
import json
import os
import pty
import re
import select
import shlex
import subprocess
import threading
import time
from contextlib import asynccontextmanager, suppress
from functools import wraps

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textual import events

from llmscope.cli.explorer.app import Explorer
from llmscope.cli.explorer.dials import Dials
from llmscope.cli.explorer.history import History, Prompt
from llmscope.cli.explorer.keys import KEYS
from llmscope.cli.explorer.panes import SELECTED
from llmscope.cli.explorer.shell import quoted
from llmscope.cli.explorer.state import State
from llmscope.errors import Error
from llmscope.schema.explore import Explore
from llmscope.schema.requests import Input
from llmscope.schema.results import Note
from llmscope.views.escapes import visible
from llmscope.worker.client import Client

FRANCE = "The capital of France is"
CAT = "The cat is big, it must have eaten a lot."


def piloted(test):
    return wraps(test)(lambda *arguments, **fixtures: asyncio.run(test(*arguments, **fixtures)))


class User:
    def __init__(self, cli):
        self.cli, self.asked, self.failures = cli, [], []
        self.gate = threading.Event()  # while it is closed, the model seems slow
        self.gate.set()

    def transport(self, request, inputs, which):
        self.asked.append((getattr(request, "part", request.analysis), inputs[0].text))
        self.gate.wait()
        if self.failures:
            raise self.failures.pop()
        return Client(300, lambda: None)(request, inputs, which)

    @asynccontextmanager
    async def exploring(self, text, size=(80, 24), seed=0, dials=None, **options):
        self.state = State(Explore(**options), Input(1, text), dials or Dials(), seed)
        self.app = Explorer(self.state, self.transport)
        async with self.app.run_test(size=size) as self.pilot:
            await self.settle()
            yield

    async def settle(self):
        """Until the screen stands still, with every answer in unless the gate is closed."""
        deadline, before = time.monotonic() + 120, None
        while (self.gate.is_set() and self.state.wanted()) or before != (before := self.screen):
            assert time.monotonic() < deadline, self.screen
            await self.pilot.pause(0.01)

    async def burst(self, *keys):
        """Keys that arrive together, as they do over a slow link."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.settle()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def click(self, view, text, **options):
        """On the first place where a pane shows this text."""
        row, shown = next((row, shown) for row, shown in enumerate(self.pane(view)) if text in shown)
        await self.pilot.click(self.app.panes[view], (shown.index(text), row), **options)
        await self.settle()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def pane(self, view):
        region = self.app.panes[view].region
        return [row[region.x : region.right] for row in self.screen.split("\n")[region.y : region.bottom]]

    def rows(self):
        """What a shell prints for the command on screen."""
        wrapper = f'llmscope() {{ {shlex.join(self.cli.command)} "$1" -f jsonl "${{@:2}}"; }}; '
        done = subprocess.run(["bash", "-c", wrapper + self.app.command], env=self.cli.environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(row) for row in done.stdout.splitlines()]

    def numbers(self, view, pattern):
        """The pattern's groups in each row of a pane's table."""
        return [match.groups() for row in self.pane(view) if (match := re.match(pattern, row))]


@pytest.fixture
def user(cli, monkeypatch, gpt2):
    for name, value in (cli.env | {"COLORTERM": "truecolor"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    return User(cli)


def label(row):
    return visible(row["token"])


def about(prob):
    """A probability, as near as two decimals of a percentage come."""
    return pytest.approx(100 * prob, abs=0.006)


def assert_bars_are_the_commands(user):
    shown, rows = user.numbers("next", r" ?\d+  (\S+)(?: ✓)? +([\d.]+)%"), user.rows()
    assert len(shown) >= 6
    assert [(token, float(prob)) for token, prob in shown] == [(label(row), about(row["prob"])) for row in rows]
    assert float(re.search(r"entropy ([\d.]+)", user.screen)[1]) == pytest.approx(rows[0]["entropy"], abs=0.006)


def assert_attention_is_the_commands(user):
    shown = user.numbers("attention", r" *(\d+)  \S+ +([\d.e-]+)%")
    rows = sorted(user.rows(), key=lambda row: -row["weight"])[: len(shown)]
    assert len(shown) >= 2
    assert [float(weight) for _, weight in shown] == [about(row["weight"]) for row in rows]
    assert [int(key) for key, _ in shown] == [row["key"] for row in rows]


@piloted
async def test_typing_moves_the_bars_and_the_losses(user):
    async with user.exploring("The capital of France"):
        await user.press(*" is")
        assert re.fullmatch(rf"llmscope logits (--device \w+ )?'{FRANCE}'", user.app.command)
        assert user.app.command in user.screen
        assert re.search(r"␣the +8\.46%", user.screen)
        assert_bars_are_the_commands(user)
        assert "c copy" not in user.screen  # here it would type a c

        await user.press("tab", "1", "left")
        losses = [row["loss"] for row in user.rows()]
        assert user.state.forecast.losses == [None, *(pytest.approx(loss, abs=1e-3) for loss in losses[1:])]
        assert f"␣France @3  id 4881  loss {losses[3]:.2f}" in user.screen
        assert "after ␣is @4" in user.pane("next")[-1]
        colours = {span.text: span.style for span in user.app.panes["loss"].drawn.lines[1]}
        assert (colours["The"], colours["␣France"]) == ("", SELECTED)
        assert "" != colours["␣of"] != colours["␣capital"]
        assert all(f"{key.shown} {key.word}" in user.screen for key in KEYS if key.word)
        await user.press("c")
        assert user.app.clipboard == user.app.command


@piloted
async def test_dials_take_no_forward_pass(user):
    async with user.exploring(FRANCE):
        asked = len(user.asked)
        await user.press("tab", "t", "t", "t", "T")
        assert_bars_are_the_commands(user)
        await user.press("k", "k", "k", "p", "p", "p")
        assert "-T 0.8 --top-k 10 --top-p 0.8" in user.app.command
        shown, rows = user.numbers("next", r"(\S+) +[\d.]+% +(cut|[\d.]+)"), user.rows()
        assert [(token, 0 if chance == "cut" else float(chance)) for token, chance in shown] == [
            (label(row), about(row["sampled_prob"])) for row in rows
        ]
        assert f"kept {sum(row['sampled_prob'] > 0 for row in rows)}" in user.screen
        assert len(user.asked) == asked


@piloted
async def test_attention_follows_clicks_arrows_heads_and_links(user, cli):
    async with user.exploring(CAT):
        asked = len(user.asked)
        await user.click("loss", "␣must")
        await user.press("left", "l", "L", "L", "h")
        assert "--layer 1 --head 11 --from @5" in user.app.command
        assert_attention_is_the_commands(user)
        assert len(user.asked) == asked

        await user.press("m", "home", "right", "m")
        best = cli.rows("attention", CAT, "--from", "it", "--to", "cat")[0]
        assert f"layer {best['layer']}  head {best['head']}  from ␣it @5" in user.screen
        assert f"{best['weight']:.2%}" in user.screen
        assert_attention_is_the_commands(user)

        await user.click("attention", "␣eaten", button=3)
        best = cli.rows("attention", CAT, "--from", "eaten", "--to", "it")[0]
        assert f"layer {best['layer']}  head {best['head']}  from ␣eaten" in user.screen


@piloted
async def test_typing_computes_attention_only_up_to_the_layer_on_screen(user):
    async with user.exploring(CAT):
        await user.burst("tab", "L", "tab", *" It")
        assert len(user.state.gaze.layers) == 2
        typed = user.pane("attention")
        await user.burst("tab", "l", "l", "tab")  # before the other layers have come
        assert "--layer 11 --head 0 --from @12" in user.app.command
        assert_attention_is_the_commands(user)
        await user.burst("tab", "L", "L", "tab")
        assert user.pane("attention") == typed


@piloted
async def test_appending_undoing_and_branching(user):
    async with user.exploring(FRANCE):
        await user.press("tab", "enter", "enter")
        first = user.app.editor.text
        assert first == f"{FRANCE} the capital"
        await user.press("u", "u")
        assert re.search("␣the ✓ +8.46%", user.screen)
        await user.click("next", "␣Paris")
        await user.click("next", "␣Paris")
        assert user.app.editor.text == f"{FRANCE} Paris"
        assert "branch 2 of 2" in user.screen
        assert_bars_are_the_commands(user)
        await user.press("b")
        assert user.app.editor.text == first
        await user.press("u", "r", "pagedown", "pagedown", "down")
        wanted = user.rows()[17]["token"]
        await user.press("enter")
        assert user.app.editor.text == first + wanted


@piloted
async def test_samples_are_those_of_generate_however_fast_the_keys_come(user, cli):
    async with user.exploring(FRANCE, seed=3, dials=Dials(0.9, top_k=20)):
        user.gate.clear()
        await user.press("tab", *"ssss")
        user.gate.set()
        await user.settle()
        [row] = cli.rows("generate", FRANCE, "--seed", 3, "-T", 0.9, "--top-k", 20, "--max-tokens", 4)
        assert user.app.editor.text == FRANCE + row["continuation"]


@piloted
async def test_lens_and_neighbours(user):
    async with user.exploring(CAT, size=(120, 44)):
        await user.press("tab", "4", "left")
        shown = user.numbers("lens", r" *\d+ +(\S+) +(\d+)%")
        best = [row for row in user.rows() if row["rank"] == 1]
        assert shown == [(label(row), f"{100 * row['prob']:.0f}") for row in best]

        await user.press("home", "right", "5")
        assert user.app.command.endswith("' cat'")
        rows = [(label(row), f"{row['cosine']:.4f}") for row in user.rows()]
        pattern = r" *\d+  (\S+) +\d+ +([\d.]+)"
        assert user.numbers("neighbors", pattern)[:10] == rows[:10]
        await user.press("pagedown")
        assert user.numbers("neighbors", pattern)[:10] == rows[8:18]

        await user.pilot.resize_terminal(80, 24)
        await user.settle()
        assert "nearest to ␣cat" in user.screen
        await user.click("neighbors", "4 Lens")
        assert "after ␣cat @1" in user.screen


@piloted
async def test_the_screen_answers_while_the_model_is_busy_and_stale_prompts_are_dropped(user):
    user.gate.clear()
    async with user.exploring(""):
        await user.press(*"The")
        assert "Loading gpt2" in user.screen
        assert user.screen.split("\n")[1].strip() == "The"
        user.gate.set()
        await user.settle()
        user.gate.clear()
        await user.press("space")
        while user.asked[-1] != ("forecast", "The "):
            await user.settle()
        await user.press(*"cat", "tab", "T", "question_mark")
        assert "Any key closes this" in user.screen
        await user.press("x")
        assert "T 1.1" in user.screen
        user.gate.set()
        await user.settle()
        assert [text for part, text in user.asked if part == "forecast"] == ["The", "The ", "The cat"]
        assert_bars_are_the_commands(user)


@piloted
async def test_keys_that_arrive_together_keep_their_order(user):
    async with user.exploring("The capital of "):
        await user.burst(*"Frx", "backspace", *"ace", "left", "left", "n", "end", *" is", "tab", "enter", "enter")
        assert user.app.editor.text == f"{FRANCE} the capital"
        await user.burst("question_mark", "q", "u", "tab", "!", "escape", "T")
        assert user.app.editor.text == f"{FRANCE} the!"
        assert "T 1.1" in user.screen


@piloted
async def test_a_question_that_failed_can_be_asked_again(user):
    async with user.exploring(FRANCE[:-1]):
        for key in "s4":
            user.failures.append(Error("the worker ended."))
            await user.press(key)
            assert "the worker ended. ctrl+r asks again." in user.screen
            await user.press("ctrl+r")
            assert "worker" not in user.screen
            await user.press("escape")
        assert re.search(r"␣the +8\.46%", user.screen)
        assert "likeliest" in user.screen


@piloted
async def test_a_download_is_announced_only_while_it_lasts(user):
    def downloading(request, inputs, which, usual=user.transport):
        if not user.asked:
            yield Note("download", "downloading the weights.")
        yield from usual(request, inputs, which)

    user.transport = downloading
    user.gate.clear()
    async with user.exploring(FRANCE):
        while not user.asked:
            await user.settle()
        await user.settle()
        assert "downloading" in user.screen
        user.gate.set()
        await user.settle()
        assert "downloading" not in user.screen


@piloted
async def test_pasted_lines_survive_any_size_of_screen(user):
    async with user.exploring(""):
        assert "Type some text to begin" in user.screen
        await user.press("tab", "s")
        user.app.post_message(events.Paste("日本 😀\rtwo\r\nthree\nfour"))
        await user.settle()
        assert user.state.prompt.text == "日本 😀\ntwo\nthree\nfour"
        assert user.pane("loss")[0].endswith("↑")
        await user.press("tab", "left")
        before = user.screen
        for size in ((40, 10), (2, 1), (80, 24)):
            await user.pilot.resize_terminal(*size)
            await user.settle()
        assert user.screen == before
        assert_attention_is_the_commands(user)


@piloted
async def test_too_long_a_prompt_is_a_message(user, tiny_model):
    async with user.exploring("x" * 64, model=tiny_model()):
        await user.press("x")
        assert "the text has 65 tokens" in user.screen
        assert "%" not in user.screen
        await user.press("tab", "s", "enter", "m", "left", "H", "c", "u")
        assert "64 tokens" in user.screen
        assert_bars_are_the_commands(user)


@piloted
async def test_truncation_is_said_even_beside_another_note(user, tiny_model):
    async with user.exploring("x" * 69 + " ", model=tiny_model(), truncate=True):
        assert "ends in a space" in user.screen
        assert "6 tokens were dropped" in " ".join(user.screen.split())
        assert_bars_are_the_commands(user)


@piloted
async def test_text_is_never_markup_or_terminal_codes_and_commands_keep_it(user, tiny_model):
    text = "-[bold]a[/] 'b' $(c) \x1b[2J\r\n\x0c\u202e\\"
    async with user.exploring(text, model=tiny_model(), bos=True):
        assert "-[bold]a[/] 'b' $(c) ¤[2J¤" in user.screen
        assert not re.search("[\x1b\r\x0c\u202e]", user.screen)
        user.app.post_message(events.Paste("%s\r\0"))
        await user.settle()
        for pasted in ("%s\n\0", "%s\n"):
            assert user.state.prompt.text == text + pasted
            await user.press("tab", "1")
            assert "".join(row["token"] for row in user.rows() if row["position"]).startswith(text[:20])
            assert [row["id"] for row in user.rows()] == user.state.forecast.tokens.ids[1:]
            await user.press("tab", "backspace")


@piloted
async def test_tokens_that_are_not_text(user):
    async def append(id):
        user.state.candidate = user.state.distribution.rank(id) - 1
        await user.press("enter")

    async with user.exploring("-"):
        assert_bars_are_the_commands(user)
        await user.press("tab")
        await append(50256)
        assert "is a special token" in user.screen
        await append(447)  # two of the three bytes of ’
        assert user.state.forecast.tokens.ids == [12, 447]
        assert "No command gives this view" in user.screen
        await append(262)
        assert "cannot be appended" in user.screen
        await append(247)
        assert user.app.editor.text == "-’"
        await append(198)
        await append(198)  # two line breaks are one token
        assert "cut into other tokens" in user.screen


@piloted
async def test_a_chat_is_continued_within_its_template(user, cli, tiny_model):
    template = "<s>{% for m in messages %}[{{ m.role }}] {{ m.content }}</s>{% endfor %}[bot]"
    model = tiny_model(spaced=True, chat_template=template)
    async with user.exploring("the cat", model=model, chat=True):
        assert user.app.editor.text == "<s>[user] the cat</s>[bot]"
        chatted = cli.rows("logits", "the cat", "-m", model, "--chat", "-n", 5)
        assert [row["logit"] for row in user.rows()[:5]] == [row["logit"] for row in chatted]


@piloted
async def test_a_long_prompts_attention_comes_a_stretch_at_a_time(user):
    async with user.exploring(" ".join([CAT] * 11)):
        assert 1 not in user.state.gaze.queries
        await user.press("tab", "home", "right", "right", "L")
        assert_attention_is_the_commands(user)


@piloted
async def test_a_model_without_attention_has_the_other_panes(user, tiny_model):
    async with user.exploring("the cat", model=tiny_model("mamba")):
        await user.press("tab", "H", "m", "left", "m")
        assert "no token-by-token" in " ".join(" ".join(user.pane("attention")).split())
        assert "asks again" not in user.screen
        await user.press("2")
        assert_bars_are_the_commands(user)


def on_terminal(cli, *arguments, until, **env):
    ours, theirs = pty.openpty()
    env |= {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    process = cli.start("explore", *arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    return process, ours, read_until(ours, until)


def read_until(terminal, text):
    written = b""
    while text not in written:
        assert select.select([terminal], [], [], 120)[0], written
        written += os.read(terminal, 65536)
    return written


def test_the_real_command_leaves_torch_to_the_worker_and_prints_its_last_view(cli, gpt2):
    process, terminal, _ = on_terminal(cli, FRANCE, "-T", 0.5, until=b"weight")
    assert not any("libtorch" in each.path for each in psutil.Process(process.pid).memory_maps())
    os.write(terminal, b"\x11")
    read_until(terminal, f"'{FRANCE}'\r\n".encode())
    assert process.wait() == 0
    os.close(terminal)


def test_no_color_leaves_the_terminals_own_colours_and_ctrl_c_prints_nothing(cli, gpt2):
    process, terminal, written = on_terminal(cli, FRANCE, until=b"weight", NO_COLOR="1")
    codes = {int(code) for each in re.findall(rb"\x1b\[([\d;]+)m", written) for code in each.split(b";")}
    assert codes <= {*range(10), 39, 49}
    assert "░".encode() in written
    os.write(terminal, b"\x03")
    last = read_until(terminal, b"\x1b[?1049l").partition(b"\x1b[?1049l")[2]  # the ordinary screen is back
    assert process.wait() == 130
    with suppress(OSError):  # how Linux reports the end
        last += os.read(terminal, 65536)
    assert b"llmscope" not in last
    os.close(terminal)


def test_a_model_that_cannot_be_opened_is_an_error(cli):
    process, terminal, _ = on_terminal(cli, "-m", "gpt-4o", until=b"not public")
    assert process.wait() == 2
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "needs a terminal"),
        (["a", "b"], "one text"),
        (["-m", "a", "-m", "b"], "one model"),
        (["-T", "nan"], "-T must be"),
        (["--top-p", "2"], "--top-p must be"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli.error("explore", *arguments)


@settings(max_examples=25)
@given(
    st.lists(st.text(st.sampled_from("a1 '\"$`\\!*~#\n\t\x1b\u200bé") | st.characters(codec="utf-8", min_codepoint=1)))
)
def test_a_shell_reads_back_what_is_quoted(words):
    line = " ".join(map(quoted, ["first", *words]))
    assert line.isprintable()
    printed = subprocess.run(["bash", "-c", rf"printf '%s\0' {line}".encode()], capture_output=True).stdout
    assert printed.decode().split("\0")[1:-1] == words


@given(st.lists(st.integers(0, 2) | st.sampled_from(["undo", "redo", "switch"])))
def test_history_always_holds_the_tokens_on_its_path(moves):
    history = History("")
    for move in moves:
        if isinstance(move, int):
            history.append(move, Prompt(history.now.prompt.text + str(move)))
        else:
            getattr(history, move)()
    end, text = history.now, history.now.prompt.text
    for token in reversed(text):
        assert history.now.token == int(token)
        assert history.undo()
    assert not history.undo()
    for _ in text:
        history.redo()
    assert history.now is end
