from typing import Annotated

from llmscope.cli.calc.reading import refuse_flags
from llmscope.cli.flags import Flag, FlagGroup, InputFlags, OutputFlags, Top
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.errors import Error
from llmscope.schema.calc.words import MOST_EXAMPLES, Bow, Classify, composed
from llmscope.schema.records import Record
from llmscope.schema.requests import require
from llmscope.schema.results import Note


class WordFlags(FlagGroup):
    keep_stop_words: Annotated[bool, Flag("--keep-stop-words", help='Count words like "the" and "of" too.')] = False
    lemmas: Annotated[
        bool, Flag("--lemmas/--no-lemmas", help='Count "things" as "thing" (the default), or as it is.')
    ] = True
    language: Annotated[
        str, Flag("--language", metavar="CODE", help="The language of the lemmas, such as de. Default: en.")
    ] = "en"


class Texts(Source):
    def _point_out_the_unseen(self, record: Record) -> None:
        """Stray spaces and decomposed accents change no bag of words, so they get no note."""


def bow(
    inputs: InputFlags,
    words: WordFlags,
    output: OutputFlags,
    cosines: Annotated[bool, Flag("--cosines", help="Give a row for each two texts, with their cosine.")] = False,
) -> int:
    """Turn texts into bags of words.

    \b
      llmscope calc bow "A cat does cat things"
      llmscope calc bow "The dog bit the man" "The man bit the dog"
      llmscope calc bow -i headlines.txt --cosines
    """
    refuse_flags(inputs.texts or [])
    return run(Bow(cosines=cosines, **words.options()), Texts(inputs), output)


def classify(
    words: WordFlags,
    output: OutputFlags,
    texts: Annotated[list[str] | None, Flag(metavar="TEXT")] = None,
    files: Annotated[
        list[str] | None,
        Flag("-i", "--input", metavar="FILE", section="Examples", help="A CSV, TSV or JSON Lines table of examples."),
    ] = None,
    column: Annotated[
        str, Flag("--column", metavar="NAME", section="Examples", help="Its column of texts. Default: text.")
    ] = "text",
    label: Annotated[
        str, Flag("--label", metavar="NAME", section="Examples", help="Its column of labels. Default: label.")
    ] = "label",
    encoding: Annotated[
        str, Flag("--encoding", metavar="NAME", section="Examples", help="Its encoding. Default: utf-8.")
    ] = "utf-8",
    top: Top = 10,
) -> int:
    """Label texts with one layer, trained on bags of words.

    \b
      llmscope calc classify "The striker scored twice" -i examples.csv --column text --label topic
      llmscope calc classify -i examples.csv --label topic -n 1 --get label < headlines.txt

    With no TEXT, each line of stdin is one.
    """
    refuse_flags(texts or [])
    require(files and column and label, "name a table of examples: -i examples.csv --column text --label topic")
    require(column.casefold() != label.casefold(), "--column and --label must name different columns.")
    source = Texts(InputFlags(texts))
    table = Source(InputFlags(files=files, column=column, encoding=encoding), context_column=label)
    require(not ("-" in source.paths and "-" in table.paths), "stdin has the examples, so give TEXT as an argument.")
    require(not (output.output and table.is_read(output.output)), f"{output.output} is an input. Write elsewhere.")
    request = Classify(examples=_examples(table, source.notes), top=top, **words.options())
    return run(request, source, output)


def _examples(table: Source, notes: list[Note]) -> list[tuple[str, str]]:
    """A row that cannot be read stops the run, since the layer would not be the one that was asked for."""
    examples = []
    for record in (record for chunk in table.chunks() for record in chunk.records):
        where = record.place if table.several_files else f"{table.paths[0]}, {record.place}"
        label = " ".join(composed(record.input.context or "").split())
        if record.problem:
            raise Error(f"{where}: {record.problem}")
        if record.blank or not label:
            notes.append(Note("example", f"{where} has no {'text' if record.blank else 'label'}, and is left out."))
        else:
            examples.append((record.input.text, label))
        if len(examples) > MOST_EXAMPLES:
            break  # the request will refuse
    return examples
