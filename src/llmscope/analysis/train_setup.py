"""All that comes before the first step: the corpus, the tokenizer, the network, and the defaults that they decide."""

import math
import re
from typing import NamedTuple

from llmscope.analysis.job import Job
from llmscope.core import checkpoint
from llmscope.core.process import bulk_loading, share_cores
from llmscope.core.prompts import Prompter, word_ids
from llmscope.core.training import corpus, vocabulary
from llmscope.core.training.examples import Chats, Texts, passage
from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.requests import Input, require
from llmscope.schema.train import Begun, Shape, Train

LEAST_WINDOWS = 8  # of text, for a new model
OPENING = re.compile(r"\S{1,20}( \S{1,20})?")


class Defaults(NamedTuple):
    window: int
    chat_window: int
    batch: int
    lr: dict[str, float]
    passes: int  # over the corpus, as far as `steps` allows
    steps: tuple[int, int]
    reports: int
    held_out: int  # characters at most, since every report reads them


NEW = Defaults(64, 256, 16, {"adamw": 3e-3, "sgd": 0.5}, passes=8, steps=(100, 1_200), reports=20, held_out=32_000)
TUNED = Defaults(128, 512, 4, {"adamw": 1e-4, "sgd": 0.02}, passes=3, steps=(20, 60), reports=5, held_out=6_000)


class Setup:
    def __init__(self, job: Job, request: Train) -> None:
        self._job, self._request = job, request
        self._defaults = TUNED if request.fine_tunes else NEW
        if request.fine_tunes:  # whatever has to be downloaded is found first
            checkpoint.require_language_model(job.model.files)
            checkpoint.stored_bytes(job.model.files)
        self.window, self._batch = self._window(), request.batch or self._defaults.batch

        self._corpus = self._split()
        self._open_tokenizer()
        self.examples = (Chats if request.chat else Texts)(self.prompter, self._corpus.learned, self.window)
        self._require_enough()
        passages = (passage(self.prompter, item) for item in self._corpus.held_out)
        self.held_out = [each for each in passages if each.positions]
        self._read_prompts()
        if request.keep_held_out and self.held_out:
            self.files["held_out.jsonl"] = self._corpus.held_out_lines()
        if not self.held_out and request.held_out != 0:
            job.note("held out", "the corpus is too short to hold any of it out, so there is no held-out loss.")

        self._make_network()
        self.begun = self._begun()
        self.report_every = request.report_every or math.ceil(self.begun.steps / self._defaults.reports)

    @property
    def usual_lr(self) -> float:
        """AdamW moves each weight by about this much, and a wider layer adds up more of them."""
        optimizer = self._request.optimizer
        narrowness = min(1, Shape().width / self._request.shape.width) if optimizer == "adamw" else 1
        return self._defaults.lr[optimizer] * narrowness

    def _window(self) -> int:
        request, defaults = self._request, self._defaults
        context = self._job.model.context if request.fine_tunes else None
        usual = defaults.chat_window if request.chat else defaults.window
        window = request.window or min(usual, context or usual)
        if context and window > context:
            raise Error(f"--window {window:,} is more than the {context:,} tokens that this model reads.")
        return window

    def _split(self) -> corpus.Corpus:
        items, request = self._job.inputs, self._request
        if request.chat and not all(item.messages for item in items):
            raise Error("a plain text has no assistant's turn to learn from. Give chats, with --messages FILE.")
        require(
            corpus.characters(items) <= limits.TEXT_CHARACTERS,
            f"the corpus is longer than the limit of {limits.TEXT_CHARACTERS:,} characters. Use part of it.",
        )
        require(request.chat or any(item.text.strip() for item in items), "there is no text to learn from.")
        if re.match(r'\s*\{\s*"messages"', items[0].text):
            self._job.note("chats", "this looks like chats, and is learned as plain text. --messages reads chats.")
        if any("\r" in item.text for item in items):
            self._job.note("crlf", "the corpus has Windows or old Mac line endings, and the model learns each \\r.")
        return corpus.split(items, request.held_out, self._defaults.held_out)

    def _open_tokenizer(self) -> None:
        job, request = self._job, self._request
        if request.fine_tunes:
            name, self.files = job.model.name, vocabulary.inherited(job.model)
        else:
            name = "the new model"
            self.files = vocabulary.learned(self._corpus.learned, request.vocab_size, self.window)
        self._model = vocabulary.opened(self.files, name, request)
        if request.chat and vocabulary.lacks_template(self.files):
            job.note("template", f"{name} has no chat template, so it is given a plain one.")
            self.files |= vocabulary.plain_template(self._model)
            self._model = vocabulary.opened(self.files, name, request)
        self.prompter = Prompter(self._model, request, lambda kind, text, input: job.note(kind, text, input or None))

    def _require_enough(self) -> None:
        count, request = len(self.examples.targets), self._request
        least = 3 if request.fine_tunes else LEAST_WINDOWS * min(self.window, NEW.window if request.chat else math.inf)
        other_ways = "" if request.fine_tunes else ", lower --window, or fine-tune a model with -m"
        require(
            count >= least or (request.chat and request.fine_tunes),
            f"the corpus is too small: training needs {least:,} tokens, and it has {count:,}. "
            f"Give more text{other_ways}.",
        )

    def _read_prompts(self) -> None:
        """What the samples continue, and the probability that is watched. They are no input, so their number is 0."""
        request = self._request
        context = self._job.model.context if request.fine_tunes else self.window
        self.watch: tuple[list[int], list[int]] | None = None
        if request.watch and request.target:
            text = self.prompter.read(Input(0, request.watch)).text
            target = word_ids(self._model, request.target, text, request.exact, request.special)
            require(not context or len(target) < context, f"--target has {len(target):,} tokens. Shorten it.")
            self.watch = self._prompt("--watch", request.watch, context and context - len(target) + 1), target
        if given := request.prompt or request.watch:
            self._opening, self.opening_ids = given, self._prompt("--prompt", given, context)
            return
        items = self._corpus.held_out or self._corpus.learned
        if messages := items[0].messages:
            self._opening = next((each.content for each in messages if each.role == "user"), "Hello")
        else:
            self._opening = next(found[0] for item in items if (found := OPENING.search(item.text)))
        ids = self.prompter.read(Input(0, self._opening)).ids or self.examples.targets[:1].tolist()
        self.opening_ids = ids[-self.window :]

    def _prompt(self, flag: str, text: str, limit: int | None) -> list[int]:
        ids = self.prompter.read(Input(0, text)).ids
        require(ids, f"{flag} has no tokens. Give other text.")
        if limit and len(ids) > limit:
            raise Error(f"{flag} has {len(ids):,} tokens, and this model has room for {limit:,}. Shorten it.")
        return ids

    def _make_network(self) -> None:
        request, tokens = self._request, self._batch * self.examples.longest
        share_cores()
        with bulk_loading(compiled_kernels=64):  # a step has three for each layer's shape
            from llmscope.core.placement import choose_device
            from llmscope.core.training import networks

            device = choose_device(request.device)
            if request.fine_tunes:
                self.network = networks.copied(self._job.model.files, device, tokens)
            else:
                tokenizer = self.prompter.tokenizer
                self.network = networks.new(request.shape, tokenizer, self.window, request.seed, device, tokens)
        others = [*(each.sequence.ids for each in self.held_out), self.opening_ids, *(self.watch or ())]
        self.network.require_rows([self.examples.largest_id, *map(max, others)])

    def _begun(self) -> Begun:
        request, defaults, rows = self._request, self._defaults, self.network.rows
        fewest, most = defaults.steps
        steps = min(max(defaults.passes * self.examples.per_pass // self._batch, fewest), most)
        return Begun(
            parameters=self.network.module.num_parameters(),
            steps=request.steps or steps,
            lr=request.lr or self.usual_lr,
            batch=self._batch,
            window=self.window,
            vocab_size=rows,
            corpus_tokens=len(self.examples.targets),
            held_out_tokens=sum(len(each.positions) for each in self.held_out),
            random_loss=math.log(rows),
            frequency_loss=self.examples.frequency_loss(self.held_out, rows),
            prompt=self._opening,
            target=self.prompter.tokenizer.tokens(self.watch[1]) if self.watch else None,
        )
