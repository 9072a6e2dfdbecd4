from collections.abc import Iterator
from typing import Annotated

from llmscope.cli.flags import Flag, InputFlags, OutputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.report import Reporter
from llmscope.cli.run import run
from llmscope.core.saving import require_apart, require_free
from llmscope.errors import Error
from llmscope.schema.bpe import Bpe, Tally
from llmscope.schema.records import Advanced, Chunk, Record
from llmscope.schema.requests import Input


def command(
    inputs: InputFlags,
    output: OutputFlags,
    merges: Annotated[int, Flag("--merges", metavar="N", help="How many merges to learn. Default: 10.")] = 10,
    save: Annotated[
        str | None, Flag("--save", metavar="FOLDER", help="Save the tokenizer in this new or empty folder.")
    ] = None,
) -> int:
    """Learn a vocabulary by byte-pair encoding, merge by merge.

    \b
      llmscope bpe "low low lower newest newest widest" --merges 6
      llmscope bpe -i corpus.txt --merges 1000 --save my-tokenizer
      llmscope tokenize "unbelievable" -m my-tokenizer --trace

    Words are split into characters. Then the most frequent adjacent pair becomes one token, again and
    again; a tie goes to the pair seen first. All the inputs are one corpus.
    """
    request = Bpe(merges=merges, save=save)
    require_apart(save, output.output)
    if save:
        require_free(save)
    return run(request, Corpus(inputs, documents=True), output)


class Corpus(Source):
    """All the inputs as one, their words counted while they are read, so that the text is never held."""

    def chunks(self) -> Iterator[Chunk]:
        self.in_parts = True
        yield Chunk([Record(Tally.of(self._inputs()))], 1.0)

    def _inputs(self) -> Iterator[Input]:
        reporter, read = Reporter(numbered=False), 0
        try:
            for chunk in super().chunks():
                for record in chunk.records:
                    if record.problem:  # merges learned from the rest would not be this corpus's
                        raise Error(f"{record.place}: {record.problem}" if record.place else record.problem)
                    yield record.input
                    read = record.input.number
                reporter.progress(Advanced(read, chunk.done))
        finally:
            reporter.clear()
