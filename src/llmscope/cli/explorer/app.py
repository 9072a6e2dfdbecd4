"""The screen: it hands keys to the actions and questions to the asker, and draws the state after each."""

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.message import Message

from llmscope.cli.explorer import frame, panes
from llmscope.cli.explorer.actions import Actions
from llmscope.cli.explorer.asking import Asker, Reply
from llmscope.cli.explorer.editor import Editor
from llmscope.cli.explorer.keys import BY_NAME, EDITING_KEYS, KEYS, VIEWS
from llmscope.cli.explorer.panes import Drawn
from llmscope.cli.explorer.shell import command_for
from llmscope.cli.explorer.state import SIDES, State, View
from llmscope.cli.explorer.widgets import Help, Lines
from llmscope.session import Transport
from llmscope.views.drawing.lines import Canvas

ROOM_FOR_ALL = (100, 38)  # columns and rows from which the side panes each have a place
SHARE = 8  # the prompt and its tokens each get up to one row in this many


class Heard(Message):
    """From the asking thread: a reply, or a note on the way to one."""

    def __init__(self, news: Reply | str) -> None:
        super().__init__()
        self.news = news


class Explorer(App[None]):
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    BINDINGS = [
        Binding("tab,shift+tab", "switch", priority=True),
        Binding("escape", "leave_editor"),
        Binding("ctrl+c", "interrupt", priority=True),
    ]
    CSS = """
    Screen { padding: 0 1; overflow: hidden; }
    Help { background: $background; }
    Lines { height: 0; }
    Editor { height: auto; padding: 0; scrollbar-size-vertical: 0; }
    Editor .text-area--cursor { color: ansi_default; background: ansi_default; text-style: reverse; }
    #panes { layout: grid; grid-size: 2; grid-gutter: 0 2; height: 1fr; }
    #panes Lines { height: 1fr; }
    """

    def __init__(self, state: State, transport: Transport) -> None:
        super().__init__()
        self.theme = "ansi-dark"  # the terminal's own background and text, be they dark or light
        self.state, self.actions = state, Actions(state)
        self.problem = ""  # why the model could not be opened
        self.editor = Editor()
        self.panes = {view: Lines(view, fitted=view == "loss", view=view) for view in VIEWS}
        self._top, self._foot = Lines("top"), Lines("foot")
        self._asker = Asker(transport, self._hear, self._hear)
        self._in_editor = ""  # the prompt that the editor and the state last agreed on

    @property
    def command(self) -> str | None:
        return command_for(self.state, self.panes["next"].drawn.last_rank)

    def compose(self) -> ComposeResult:
        yield from (self._top, self.editor, self.panes["loss"])
        yield Container(*(self.panes[view] for view in VIEWS if view != "loss"), id="panes")
        yield self._foot

    def on_mount(self) -> None:
        self._asker.start()
        self._update()

    def on_unmount(self) -> None:
        self._asker.close()

    def _hear(self, news: Reply | str) -> None:
        self.post_message(Heard(news))

    def on_heard(self, heard: Heard) -> None:
        if isinstance(heard.news, str):
            self.state.message = heard.news
        elif heard.news.question.topic == "model" and heard.news.problem:
            self.problem = heard.news.problem
            self.exit(return_code=2)
            return
        else:
            self._asker.settle(heard.news.question)
            self.actions.receive(heard.news)
        self._update()

    def on_key(self, event: events.Key) -> None:
        if self.editor.has_focus or isinstance(self.screen, Help):
            return
        if key := BY_NAME.get(event.key):
            self.actions.do(key.actions[event.key], key.at_once)
        elif event.key == "c" and (command := self.command):
            self.copy_to_clipboard(command)
            self.state.message = "Copied, if the terminal allows it. The command is also printed when you leave."
        elif event.key == "question_mark":
            self.push_screen(Help())
        elif event.key == "q":
            self.exit()
        self._update()

    def on_lines_clicked(self, clicked: Lines.Clicked) -> None:
        self.action_leave_editor()
        self.actions.do(clicked.action)
        self._update()

    def on_text_area_changed(self) -> None:
        self._update()

    def on_lines_resized(self) -> None:
        self._update()

    def on_descendant_focus(self) -> None:
        self._update()

    def on_descendant_blur(self) -> None:
        self._update()

    def action_switch(self) -> None:
        if not isinstance(self.screen, Help):
            self.set_focus(None if self.focused else self.editor)

    def action_leave_editor(self) -> None:
        self.set_focus(None)

    def action_interrupt(self) -> None:
        self.exit(return_code=130)

    def _update(self) -> None:
        """Bring the editor and the state into line, ask for what is missing, and draw."""
        state, editor = self.state, self.editor
        if editor.prompt != self._in_editor:
            self.actions.type(editor.prompt)
        elif state.prompt.text != self._in_editor:
            editor.put(state.prompt.text)
        self._in_editor = editor.prompt
        editor.read_only = state.request.chat  # until its template is known
        state.all_sides = self.size.width >= ROOM_FOR_ALL[0] and self.size.height >= ROOM_FOR_ALL[1]
        self._asker.want(state.wanted())
        self._draw()

    def _draw(self) -> None:
        state, editing = self.state, self.editor.has_focus
        width, rows = max(10, self.size.width - 2), max(1, self.size.height // SHARE)
        self.editor.styles.max_height = rows
        self._top.show(Drawn([frame.prompt_heading(state, editing, width)]))
        self._draw_pane("loss", width, rows + 2)
        for view, pane in self.panes.items():
            pane.display = view not in SIDES or view in state.sides
            if pane.display and view != "loss":
                self._draw_pane(view, max(10, pane.size.width), pane.size.height)

        # The foot keeps its height as it changes, so that the panes keep theirs.
        lines = 2 if rows < 5 else 3
        written, settled = self.command, state.forecast and state.wanted() is None
        command = frame.command(written, width, lines) if written or settled else []
        keys = frame.key_list(KEYS, width)
        said = frame.message(state, width)
        listed = frame.key_list(EDITING_KEYS, width) if editing else keys
        gap = 1 + lines + len(keys) - len(said + command + listed)
        self._foot.show(Drawn([*said, *command, *[[]] * gap, *listed]))

    def _draw_pane(self, view: View, width: int, height: int) -> None:
        # Sixteen colours cannot make an even scale.
        canvas = Canvas(width, not self.no_color and self.console.color_system in ("256", "truecolor"))
        body = panes.draw(view, self.state, canvas, height - 1)
        heading = frame.pane_heading(view, self.state, width, body.more)
        targets = heading.targets + [target._replace(row=target.row + 1) for target in body.targets]
        self.panes[view].show(body._replace(lines=heading.lines + body.lines, targets=targets))
