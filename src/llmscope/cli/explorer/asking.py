"""Putting questions to the model on a thread of their own, so that the screen never waits."""

import threading
from collections.abc import Callable
from typing import Literal, NamedTuple

from llmscope.errors import describe
from llmscope.schema.records import Advanced, Answer, Chunk, Problem, Record
from llmscope.schema.requests import Input, Request
from llmscope.schema.results import Note, Result
from llmscope.session import Transport, converse

Topic = Literal["model", "forecast", "attention", "link", "lens", "neighbors"]


class Question(NamedTuple):
    topic: Topic
    request: Request
    input: Input


class Reply(NamedTuple):
    question: Question
    result: Result | None
    problem: str = ""  # why there is no result
    notes: tuple[str, ...] = ()
    broke: bool = False  # the problem is not with the text, so asking again may help


class Asker:
    """Asks one question at a time. One that is replaced before it is asked never is, and a long one is broken off.

    `tell` is called on the asking thread, with each reply and with notes while the model is opened.
    """

    def __init__(self, transport: Transport, tell: Callable[[Reply | str], object]) -> None:
        self._transport, self._tell = transport, tell
        self._wanted: Question | None = None
        self._fresh = self._closed = False
        self._changed = threading.Condition()

    def start(self) -> None:
        # A daemon, so that leaving does not wait for a model to load.
        threading.Thread(target=self._serve, name="asker", daemon=True).start()

    def want(self, question: Question | None) -> None:
        with self._changed:
            if question != self._wanted:
                self._wanted, self._fresh = question, question is not None
                self._changed.notify()

    def settle(self, question: Question) -> None:
        """Its reply has been taken in, so wanting it again asks it again."""
        if question == self._wanted:
            self.want(None)

    def close(self) -> None:
        with self._changed:
            self._wanted, self._closed = None, True
            self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._fresh or self._closed)
                question, self._fresh = self._wanted, False
            if question is None:
                return
            if reply := self._ask(question):
                self._tell(reply)

    def _ask(self, question: Question) -> Reply | None:
        result, problem, notes = None, "", []
        try:
            for event in converse(question.request, [Chunk([Record(question.input)])], self._transport):
                if isinstance(event, Answer):
                    [(_, result)] = event.results
                elif isinstance(event, Problem):
                    problem = event.message
                elif isinstance(event, Note):
                    notes.append(event.text)
                    if question.topic == "model":  # a download is announced before it starts
                        self._tell(event.text)
                elif isinstance(event, Advanced) and result is None and question != self._wanted:
                    return None  # hanging up cancels the work
        except Exception as error:
            return Reply(question, None, describe(error), broke=True)
        return Reply(question, result, problem, tuple(notes))
