"""The three places that a text's vector can come from: the embedding matrix, a layer, a sentence model."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from llmscope.analysis.job import Job
from llmscope.core import sentences
from llmscope.core.prompts import Prompt, Prompter, remark, spelled, word_ids
from llmscope.core.selecting import select
from llmscope.core.words import space_between
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input, pick
from llmscope.schema.results import ModelInfo, Progress
from llmscope.schema.vectors import Subject, VectorRequest

Vectors = Generator[Progress, None, NDArray[np.float32]]  # [text, layer, d_model]
AROUND = 100  # characters of context that are shown on each side of a word


class Reading(NamedTuple):
    subject: Subject
    ids: list[int]  # all that is read
    span: range  # the subject's positions in it

    def with_token(self, id: int) -> "Reading":
        """The same with one token in the subject's place."""
        start, stop = self.span.start, self.span.stop
        return Reading(self.subject, [*self.ids[:start], id, *self.ids[stop:]], range(start, start + 1))


class Space:
    layers: list[int | None] = [None]
    info: ModelInfo
    rows: int  # the ids below this can be read

    def __init__(self, job: Job, request: VectorRequest) -> None:
        self._job, self._model, self._request = job, job.model, request

    def read(self, item: Input, nth: int) -> Reading:
        """`nth` counts the texts from 0, for when each has its own --word."""
        raise NotImplementedError

    def vectors(self, readings: list[Reading]) -> Vectors:
        raise NotImplementedError

    def _note_mean(self, item: Input, ids: list[int]) -> None:
        if len(ids) > 1:
            pieces = spelled(self._model, ids[:12]) + (" …" if len(ids) > 12 else "")
            self._job.note("averaged", f"{len(ids):,} tokens were averaged: {pieces}", item.number)


class TableSpace(Space):
    """The mean of a word's rows in the embedding matrix. No model is run."""

    def __init__(self, job: Job, request: VectorRequest) -> None:
        super().__init__(job, request)
        self.rows, self.info = job.model.embeddings.size, job.describe()

    def read(self, item: Input, nth: int = 0) -> Reading:
        model, special = self._model, self._request.special
        ids = word_ids(model, item.text, None, self._request.exact, special)
        if max(ids) >= self.rows:
            raise BadInput(f"the token with id {max(ids)} has no row: the matrix has {self.rows:,}.")
        remark(model, self._job.note, item, item.text, ids, special)
        self._note_mean(item, ids)
        return Reading(Subject("table", item.text, model.tokenizer.tokens(ids)), ids, range(len(ids)))

    def vectors(self, readings: list[Reading]) -> Vectors:
        means = np.empty((len(readings), 1, self._model.embeddings.width), np.float32)
        for at, reading in enumerate(readings):
            if at and not at % 1024:
                yield Progress(at / len(readings))
            means[at] = self.mean(reading.ids)
        return means

    def mean(self, ids: list[int]) -> NDArray[np.float32]:
        if len(ids) == 1:
            return self._rows(ids).ravel()
        distinct, counts = np.unique(ids, return_counts=True)
        return np.asarray(np.average(self._rows(distinct.tolist()), 0, counts), np.float32)

    def _rows(self, ids: list[int]) -> NDArray[np.float32]:
        return undamaged(self._model.embeddings.rows(ids), self._model.name)


class ModelSpace(Space):
    def __init__(self, job: Job, request: VectorRequest) -> None:
        super().__init__(job, request)
        self._prompter, self._body = Prompter(job.model, request, job.note), job.model.body
        self.rows, self.info = self._body.rows, job.describe(self._prompter, self._body)

    def _prompt(self, item: Input, text: str, limit: int | None, closed: bool) -> tuple[Prompt, range]:
        """What the model reads, and the positions of the user's own text in it."""
        prompt = self._prompter.read(replace(item, text=text), for_reply=False)
        if not (item.messages or any(prompt.subject)):
            raise BadInput(f"{item.text[:40]!a} has no tokens in {self._model.name}.")
        if closed and prompt.ids[-len(self._prompter.closing) :] != self._prompter.closing:
            prompt.ids += self._prompter.closing
        prompt = self._prompter.fit(item, prompt, limit)
        self._body.require_rows(prompt.ids)
        return prompt, range(prompt.lead, len(prompt.ids)) if item.messages else prompt.subject[0]


class LayerSpace(ModelSpace):
    """The residual stream after a block, averaged over a word's tokens or over the text's."""

    def __init__(self, job: Job, request: VectorRequest) -> None:
        super().__init__(job, request)
        depth = len(self._body.blocks)
        self.layers = [*range(depth)] if request.layer == "all" else [pick("--layer", request.layer, depth)]

    def read(self, item: Input, nth: int) -> Reading:
        request, body, words = self._request, self._body, self._request.words
        lone_word = len(item.text.split()) == 1 and not (words or request.exact or request.chat)
        is_special = request.special and self._model.tokenizer.special_pattern.match(item.text)
        spaced = lone_word and not is_special and not self._model.tokenizer.adds_space
        text = space_between(None, item.text) + item.text if spaced else item.text
        prompt, span = self._prompt(item, text, body.context, closed=not body.causal)

        around = None
        if words:
            if len(words) > 1 and nth >= len(words):
                raise BadInput(f"only {len(words)} texts have a --word. Give one for all, or one for each.")
            span = select(prompt, words[nth % len(words)], "--word")
            around = _around(prompt, span)
        ids = prompt.ids[span.start : span.stop]
        self._note_mean(item, ids)
        could_start = request.bos is None and not self._prompter.start and self._model.tokenizer.start_id is not None
        if body.causal and span.start == 0 and could_start and not request.chat:
            self._job.note(
                "first",
                "this includes a text's first token, whose vector is usually huge and much the same in every text. "
                "--bos puts the start token there instead.",
            )
        shown = item.messages[-1].content if item.messages else item.text
        return Reading(Subject("layer", shown, self._model.tokenizer.tokens(ids), around), prompt.ids, span)

    def vectors(self, readings: list[Reading]) -> Vectors:
        from llmscope.core.pooling import layer_means

        sequences, spans = [each.ids for each in readings], [each.span for each in readings]
        return layer_means(self._body, sequences, spans, [layer for layer in self.layers if layer is not None])


class SentenceSpace(ModelSpace):
    """The vector that a sentence-embedding model was trained to give."""

    def __init__(self, job: Job, request: VectorRequest) -> None:
        self._recipe = sentences.read_recipe(job.model.files)
        super().__init__(job, request)
        from llmscope.core.pooling import SentenceEncoder

        self._encoder = SentenceEncoder(self._body, job.model.files, self._recipe)

    def read(self, item: Input, nth: int) -> Reading:
        recipe = self._recipe
        if recipe.prompt:
            self._job.note("prompt", f"{self._model.name} puts {recipe.prompt!r} before every text.")
        text = recipe.prompt + item.text
        prompt, span = self._prompt(item, text.lower() if recipe.lower_case else text, recipe.limit, closed=True)
        return Reading(Subject("sentence", item.text, self._model.tokenizer.tokens(prompt.ids)), prompt.ids, span)

    def vectors(self, readings: list[Reading]) -> Vectors:
        return self._encoder.encode([each.ids for each in readings])


def open_space(job: Job, request: VectorRequest, static: bool = False) -> Space:
    if request.layer is not None:
        return LayerSpace(job, request)
    if sentences.is_sentence_model(job.model.files) and not (static or request.static):
        return SentenceSpace(job, request)
    return TableSpace(job, request)


def undamaged(rows: NDArray[np.float32], model: str) -> NDArray[np.float32]:
    """Rows from a checkpoint. No model is run on them, so nothing else would notice."""
    if not np.isfinite(rows).all():
        raise Error(f"{model} has NaN or infinity in its embeddings. Its weights are damaged.")
    return rows


def _around(prompt: Prompt, span: range) -> tuple[str, str]:
    """The text on each side of these positions. A start or closing token is at one of its ends."""
    first, last = span.start - prompt.lead, span.stop - 1 - prompt.lead
    if not 0 <= first < len(prompt.starts):
        start = end = 0 if first < 0 else len(prompt.text)
    else:
        start, end = prompt.starts[first], prompt.ends[last]
    return prompt.text[max(0, start - AROUND) : start], prompt.text[end : end + AROUND]
