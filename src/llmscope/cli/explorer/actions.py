"""What keys and clicks do to the state."""

import codecs
from collections import deque
from collections.abc import Callable

from llmscope.cli.explorer.asking import Reply
from llmscope.cli.explorer.history import Prompt
from llmscope.cli.explorer.state import State, View
from llmscope.schema.attention import Ranking
from llmscope.views import escapes
from llmscope.views.drawing.numbers import percent

Action = Callable[["Actions"], object]
MOST_WAITING = 16  # keys; a key that is held down must not go on for long after it is let go
UNFINISHED = "The last token stops within a character. Append the rest of it, or undo."


class Actions:
    def __init__(self, state: State) -> None:
        self.state = state
        self._waiting: deque[Action] = deque()
        self._expected: list[int] | None = None  # the last two ids, if the token just appended stays whole

    def do(self, action: Action, at_once: bool = False) -> None:
        """An action on tokens or candidates waits for those of the present prompt, and keeps its turn."""
        self.state.message = ""
        if at_once and not self._waiting:
            action(self)
        elif len(self._waiting) < MOST_WAITING:
            self._waiting.append(action)
            self._catch_up()

    def receive(self, reply: Reply) -> None:
        state, topic = self.state, reply.question.topic
        if topic in state.replies and state.is_current(topic):
            return  # it was asked before an undo or a step back
        state.receive(reply)
        if topic == "model":
            state.message = ""  # any download is over
        elif topic == "forecast" and state.is_current(topic):
            if self._expected and state.forecast and state.forecast.tokens.ids[-2:] != self._expected:
                state.message = "As text, that is cut into other tokens than the one appended."
            self._expected = None
        elif topic == "link" and state.linking and state.is_current(topic):
            self._arrive(reply)
        self._catch_up()

    def _catch_up(self) -> None:
        while self._waiting and self.state.opened and self.state.is_current("forecast") and not self.state.linking:
            self._waiting.popleft()(self)

    # The prompt

    def type(self, text: str) -> None:
        if text != self.state.prompt.text:
            self._waiting.clear()
            self.state.history.type(text)
            self._prompt_changed()
            self.state.message = ""

    def append(self) -> None:
        if distribution := self.state.distribution:
            self._append(int(distribution.top(self.state.candidate + 1)[-1]), "Appended")

    def sample(self) -> None:
        if distribution := self.state.distribution:
            self._append(distribution.draw(self.state.generator), "Sampled")

    def undo(self) -> None:
        self._travel(self.state.history.undo(), "There is nothing to undo.")

    def redo(self) -> None:
        self._travel(self.state.history.redo(), "There is nothing to redo.")

    def switch_branch(self) -> None:
        self._travel(self.state.history.switch(), "There is no other branch. Undo, and append another token.")

    def _append(self, id: int, verb: str) -> None:
        state = self.state
        opened, forecast, distribution = state.opened, state.forecast, state.distribution
        assert opened and forecast and distribution  # noqa: PT018
        name, (text, tail) = escapes.token(opened.pieces[id]), state.prompt
        if id in opened.specials and not state.request.special:
            state.message = f"{name} is a special token. To append those, start with --special."
            return
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            added = decoder.decode(b"".join(opened.written[each] for each in (*tail, id)))
        except UnicodeDecodeError:
            added = None
        if added is None or not opened.written[id]:
            state.message = f"{name} cannot be appended: it spells no text here."
            return
        unfinished, _ = decoder.getstate()
        state.history.append(id, Prompt(text, (*tail, id)) if unfinished else Prompt(text + added))
        self._prompt_changed()
        self._expected = [forecast.tokens.ids[-1], id]
        chance = distribution.sampled[id] if verb == "Sampled" else distribution.probs[id]
        state.message = f"{verb} {name}: rank {distribution.rank(id):,}, {percent(float(chance))}."

    def _travel(self, moved: bool, otherwise: str) -> None:
        if moved:
            self._prompt_changed()
        else:
            self.state.message = otherwise

    def _prompt_changed(self) -> None:
        state = self.state
        state.selected = state.marked = state.linking = self._expected = None
        state.candidate, state.view = 0, "next"

    # The next token

    def highlight(self, rank: int) -> None:
        if distribution := self.state.distribution:
            self.state.candidate = max(0, min(rank, len(distribution.logits) - 1))
            self.state.show("next")

    def turn(self, dial: str, up: bool) -> None:
        self.state.dials = self.state.dials.turned(dial, up)
        self.state.show("next")

    def scroll(self, view: View, rows: int) -> None:
        if view == "next":
            self.highlight(self.state.candidate + rows)
        elif view == "loss":
            self.select(self.state.position + rows)
        else:
            self.state.scrolled[view] = self.state.scrolled.get(view, 0) + rows  # drawing holds it within bounds

    # Tokens and heads

    def select(self, position: int) -> None:
        state = self.state
        if state.forecast:
            state.selected = max(0, min(position, len(state.forecast.tokens) - 1))
            if state.view == "next":
                state.show(state.side)

    def step_head(self, layers: int, heads: int) -> None:
        state = self.state
        state.show("attention")
        if state.heads:
            state.layer = (state.layer + layers) % len(state.heads)
            state.head = (state.head + heads) % state.heads[state.layer]

    def mark(self) -> None:
        """Mark the selected token; with another one marked already, look for the head that links the two."""
        state = self.state
        if state.prompt.tail:
            state.message = UNFINISHED
        elif state.marked is None and state.forecast:
            state.marked = state.position
        elif state.marked is None or state.marked == state.position:
            state.marked = None
        else:
            key, query = sorted((state.marked, state.position))  # a token only looks back
            state.linking, state.marked = (query, key), None
            state.replies.pop("link", None)

    def link_to(self, position: int) -> None:
        self.state.marked = self.state.position
        self.select(position)
        self.mark()

    def _arrive(self, reply: Reply) -> None:
        state, ranking = self.state, reply.result
        assert state.linking
        (query, key), state.linking = state.linking, None
        if not isinstance(ranking, Ranking):
            state.message = reply.problem
            return
        best, pieces = ranking.heads[0], ranking.tokens.pieces
        state.layer = sorted({each.layer for each in ranking.heads}).index(best.layer)
        state.head, state.selected = best.head, query
        state.show("attention")
        pair = " → ".join(escapes.token(pieces[at]) for at in (query, key))
        state.message = f"{pair} is strongest in layer {best.layer}, head {best.head}: {percent(best.score)}."
