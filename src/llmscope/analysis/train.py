"""Where do a model's numbers come from?"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from statistics import fmean

from llmscope.analysis.job import Job
from llmscope.analysis.train_setup import Setup
from llmscope.core.process import keep_freed_memory
from llmscope.core.sampling import generator_for
from llmscope.core.saving import require_free
from llmscope.core.training import interrupts
from llmscope.errors import Error
from llmscope.schema.results import Event, Progress, label
from llmscope.schema.train import Descent, Read, Report, Stepped, Train, Trained

PATIENCE = 10  # steps in a row for which the loss may be far worse than at the start
MARGIN = 1.0  # nats: what counts as far worse


def run(job: Job, request: Train) -> Iterator[Event]:
    if request.save:
        require_free(request.save)
    setup = Setup(job, request)
    if request.fine_tunes:
        yield job.describe(setup.prompter, setup.network)
    if not request.save:
        job.note("save", "the model will not be kept. --save FOLDER keeps it.")

    from llmscope.core.training import networks  # torch: only once the corpus has passed its checks

    keep_freed_memory()
    training = Training(setup, request)
    with interrupts.deferred() as interrupted:
        yield setup.begun
        for event in training.steps(interrupted):
            if not interrupted():  # Ctrl-C also ends whoever reads the pipe, and nothing may fail before the saving
                yield event
        training.conclude()
        if request.save:
            networks.save(setup.network, setup.files, request.save)

    first, *others = job.inputs
    yield Trained(
        input=first.number,
        begun=setup.begun,
        reports=training.reports,
        seconds=training.seconds,
        descent=training.descent,
    )
    yield from (Read(input=item.number) for item in others)
    if interrupted():
        raise KeyboardInterrupt


class Training:
    """The loop, and what it has done so far."""

    def __init__(self, setup: Setup, request: Train) -> None:
        from llmscope.core.training.descent import Learner

        self._setup, self._request, self._begun = setup, request, setup.begun
        self._learner = Learner(setup.network, request.optimizer, mixed=request.dtype == "bfloat16")
        self._batches = setup.examples.batches(self._begun.batch, request.seed)
        self._batch = self._first_batch = next(self._batches)
        self._step = self._tokens = 0
        self._lr: float | None = None
        self._unreported = [self._learner.loss(self._batch)]  # losses
        self._ceiling = max(self._unreported[0], self._begun.random_loss) + MARGIN
        self.reports: list[Report] = []
        self.seconds = 0.0
        self.descent: Descent | None = None

    def steps(self, interrupted: Callable[[], bool]) -> Iterator[Event]:
        """Every step and report, but for the last report."""
        from llmscope.core.training.descent import learning_rate

        recent: deque[float] = deque(maxlen=PATIENCE)
        while self._step < self._begun.steps and not interrupted():
            if self._step % self._setup.report_every == 0:
                yield self._report()
            started = time.perf_counter()
            self._step += 1
            self._lr = learning_rate(self._step, self._begun.steps, self._begun.lr)
            if self._step == 1 and self._request.explain:
                loss, self.descent = self._learner.explained_step(self._batch, self._lr)
            else:
                loss = self._learner.step(self._batch, self._lr)
            self._tokens += int((self._batch.targets >= 0).sum())
            self._batch = next(self._batches)
            self.seconds += time.perf_counter() - started

            self._unreported.append(loss)
            recent.append(loss)
            if not math.isfinite(loss) or (len(recent) == PATIENCE and min(recent) > self._ceiling):
                raise self._diverged(loss)
            yield Stepped(self._step, loss, self._tokens, self.seconds)
            yield Progress(self._step / self._begun.steps)

    def conclude(self) -> None:
        """A step's loss is from before its update, so the last update has not been judged yet."""
        if not (loss := self._learner.loss(self._first_batch)) <= self._ceiling:
            raise self._diverged(loss)
        self._report()

    def _report(self) -> Report:
        from llmscope.core.training import probes

        setup, network, tokenizer = self._setup, self._setup.network, self._setup.prompter.tokenizer
        ends = {id for id in (tokenizer.end_id, *network.stop_ids) if id is not None}
        try:
            val_loss = probes.held_out_loss(network, setup.held_out, setup.window)
            prob, rank = probes.watched(network, *setup.watch) if setup.watch else (None, None)
            sample = probes.sample(network, setup.opening_ids, ends, generator_for(self._request.seed, 1, self._step))
        except Error:  # the network gave NaN
            if self._step:
                raise self._diverged(math.nan) from None
            raise
        report = Report(
            step=self._step,
            loss=fmean(self._unreported),
            val_loss=val_loss,
            tokens=self._tokens,
            lr=self._lr,
            sample=label(b"".join(map(tokenizer.written, sample))),
            watch_prob=prob,
            watch_rank=rank,
        )
        self._unreported = []
        self.reports.append(report)
        return report

    def _diverged(self, loss: float) -> Error:
        lr = self._begun.lr
        return Error(
            f"the loss diverged: from {self.reports[0].loss:.2f} to {loss:.4g} by step {self._step:,}, so nothing "
            f"was saved. --lr {lr:g} is too high; try {min(lr / 10, self._setup.usual_lr):g}."
        )
