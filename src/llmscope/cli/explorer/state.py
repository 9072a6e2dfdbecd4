"""What is being looked at, what is known about it, and what to ask next. Nothing here draws or waits."""

from typing import Any, Literal, TypeVar

import numpy as np
from msgspec.structs import replace

from llmscope.cli.explorer.asking import Question, Reply, Topic
from llmscope.cli.explorer.dials import Dials
from llmscope.cli.explorer.history import History, Prompt
from llmscope.core.sampling import Distribution, generator_for
from llmscope.schema.attention import Attention
from llmscope.schema.explore import Explore, Forecast, Gaze, Opened
from llmscope.schema.lens import Lens
from llmscope.schema.requests import Input, TextRequest
from llmscope.schema.results import Result

R = TypeVar("R", bound=Result)
View = Literal["loss", "next", "attention", "lens", "neighbors"]
Side = Literal["attention", "lens", "neighbors"]
SIDES: tuple[Side, ...] = ("attention", "lens", "neighbors")  # on a small screen, these share one place
LENS_TOKENS = 5


class State:
    def __init__(self, request: Explore, first: Input, dials: Dials, seed: int) -> None:
        self.request, self.dials = request, dials
        self.history = History(first.text)
        self.generator = generator_for(seed, 1, 1)  # that of `generate`'s first sample
        self.view: View = "next"  # the one whose command is shown
        self.side: Side = "attention"
        self.all_sides = False  # whether the screen has room for them all
        self.editing = True  # whether keys go to the prompt
        self.selected: int | None = None  # None follows the last token
        self.marked: int | None = None
        self.linking: tuple[int, int] | None = None  # a query and a key whose head is being looked for
        self.layer = self.head = 0  # `layer` counts only the layers that attend
        self.heads: list[int] = []  # how many each of those has
        self.candidate = 0  # the highlighted rank, from 0
        self.scrolled: dict[View, int] = {}
        self.message = ""
        self.replies: dict[Topic, Reply] = {}  # the last on each topic, perhaps about an earlier prompt
        self._opening = Question("model", request, first)
        self._gaze_centre = 0
        self._gaze_last: int | None = None
        self._distribution: tuple[Forecast, Dials, Distribution] | None = None

    @property
    def prompt(self) -> Prompt:
        return self.history.now.prompt

    @property
    def opened(self) -> Opened | None:
        return self.result("model", Opened)

    @property
    def forecast(self) -> Forecast | None:
        return self.result("forecast", Forecast)

    @property
    def gaze(self) -> Gaze | None:
        gaze = self.result("attention", Gaze)
        return gaze if gaze and self.layer < len(gaze.layers) else None

    @property
    def position(self) -> int:
        """That of the selected token."""
        last = len(self.forecast.tokens) - 1 if self.forecast else 0
        return last if self.selected is None else min(self.selected, last)

    @property
    def sides(self) -> tuple[Side, ...]:
        return SIDES if self.all_sides else (self.side,)

    @property
    def distribution(self) -> Distribution | None:
        """The next token's, under the dials. It takes no forward pass."""
        if not (forecast := self.forecast):
            return None
        if not self._distribution or self._distribution[0] is not forecast or self._distribution[1] != self.dials:
            logits = np.frombuffer(forecast.logits.data, np.float32)
            self._distribution = forecast, self.dials, Distribution(logits, self.dials.temperature, self.dials.filters)
        return self._distribution[2]

    def result(self, topic: Topic, kind: type[R]) -> R | None:
        reply = self.replies.get(topic)
        return reply.result if reply and isinstance(reply.result, kind) else None

    def show(self, view: View) -> None:
        self.view = view
        if view != "loss" and view != "next":
            self.side = view

    def is_current(self, topic: Topic) -> bool:
        """Whether the last reply on this topic is about what is now asked for."""
        if topic not in ("model", "forecast") and not self.is_current("forecast"):
            return False
        reply, question = self.replies.get(topic), self._question(topic)
        return question is None or (reply is not None and reply.question == question)

    def wanted(self) -> Question | None:
        """The most urgent question that has no answer yet."""
        if (gaze := self.gaze) and self.position not in gaze.queries and self.is_current("attention"):
            self._gaze_centre = self.position
        if not (self.editing and gaze):
            self._gaze_last = None
        sides = sorted(self.sides, key=lambda side: side != self.view)
        topics: list[Topic] = ["model", "forecast", "link", *sides]
        return next((self._question(topic) for topic in topics if not self.is_current(topic)), None)

    def receive(self, reply: Reply) -> None:
        self.replies[reply.question.topic] = reply
        if isinstance(reply.result, Opened) and self.request.chat:
            # From here on the chat is plain text in its template, so an appended token continues the reply.
            self.request = replace(self.request, chat=False, system=None, special=True, bos=bool(self.request.bos))
            self.history = History(reply.result.text)
        if isinstance(reply.result, Gaze) and not self.heads:
            self.heads = [each.weights.shape[0] for each in reply.result.layers]
        if reply.question.topic == "forecast":
            self._gaze_centre = self.position
            # While typing no key changes the layer, so the pass can stop at the one on screen.
            self._gaze_last = self.gaze.layers[self.layer].layer if self.gaze and self.editing else None

    def forget_failures(self) -> None:
        """So that their questions are asked again."""
        self.replies = {topic: reply for topic, reply in self.replies.items() if not reply.broke}

    def _question(self, topic: Topic) -> Question | None:
        """None: there is nothing to ask."""
        if topic == "model":
            return self._opening
        options: dict[str, Any] = {name: getattr(self.request, name) for name in TextRequest.__struct_fields__}
        (text, tail), forecast = self.prompt, self.forecast
        if topic == "forecast" and self.opened:
            return Question(topic, Explore(part=topic, tail=tail, **options), Input(1, text))
        if not forecast:
            return None
        if topic == "attention":
            request = Explore(part=topic, tail=tail, position=self._gaze_centre, last=self._gaze_last, **options)
            return Question(topic, request, Input(1, text))
        if topic == "neighbors":
            return Question(topic, Explore(part=topic, token=forecast.tokens.ids[self.position], **options), Input(1))
        if topic == "lens" and not tail:
            return Question(topic, Lens(position=self.position, top=LENS_TOKENS, **options), Input(1, text))
        if topic == "link" and self.linking:
            query, key = self.linking
            return Question(topic, Attention(from_=f"@{query}", to=f"@{key}", **options), Input(1, text))
        return None
