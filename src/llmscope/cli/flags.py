"""The flags that commands share, each defined once. A command takes a group by naming its type."""

from typing import Annotated, Any

from msgspec import Struct, structs

from llmscope.schema.requests import Dtype


class Flag:
    """How a parameter is written on the command line. With no names, it takes the arguments."""

    def __init__(self, *names: str, help: str = "", metavar: str | None = None, section: str | None = None) -> None:
        self.names, self.help, self.metavar, self.section = names, help, metavar, section


class FlagGroup(Struct):
    def options(self) -> dict[str, Any]:
        """The flags that were given, as a request's fields. The request has the defaults."""
        return {name: value for name, value in structs.asdict(self).items() if value is not None}


class ModelFlags(FlagGroup):
    model: Annotated[
        list[str] | None,
        Flag(
            "-m",
            "--model",
            metavar="NAME",
            section="Model",
            help="A Hugging Face name, folder or alias; repeat it to compare. Default: $LLMSCOPE_MODEL or gpt2.",
        ),
    ] = None
    device: Annotated[
        str | None,
        Flag(
            "--device",
            metavar="NAME",
            section="Model",
            help="auto (CUDA if present), cpu, cuda, cuda:N, mps, or all: GPUs, memory and disk together.",
        ),
    ] = None
    dtype: Annotated[
        Dtype | None,
        Flag(
            "--dtype",
            metavar="TYPE",
            section="Model",
            help="auto (float32 if it fits), float32, float64, bfloat16 or float16.",
        ),
    ] = None
    offline: Annotated[bool | None, Flag("--offline", section="Model", help="Never download.")] = None
    no_worker: Annotated[
        bool, Flag("--no-worker", section="Model", help="Load the model in this process, and keep nothing running.")
    ] = False

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in super().options().items() if name != "no_worker"}


class InputFlags(FlagGroup):
    texts: Annotated[list[str] | None, Flag(metavar="TEXT")] = None
    files: Annotated[
        list[str] | None,
        Flag(
            "-i",
            "--input",
            metavar="FILE",
            section="Input",
            help="Read a file; stdin is read if there is no other input.",
        ),
    ] = None
    whole: Annotated[
        bool | None, Flag("--whole/--lines", section="Input", help="Read everything as one text, or one text per line.")
    ] = None
    column: Annotated[
        str | None,
        Flag(
            "--column",
            metavar="NAME",
            section="Input",
            help="Take the texts from this column of a CSV, TSV or JSON Lines table, and carry its columns along.",
        ),
    ] = None
    encoding: Annotated[
        str, Flag("--encoding", metavar="NAME", section="Input", help="The input's encoding. Default: utf-8.")
    ] = "utf-8"


Special = Annotated[
    bool, Flag("--special", section="Tokens", help="Read text like <|endoftext|> as that special token.")
]


class PromptFlags(FlagGroup):
    bos: Annotated[
        bool | None,
        Flag(
            "--bos/--no-bos",
            section="Tokens",
            help="Put the start token first, or not. Default: as the tokenizer does.",
        ),
    ] = None
    special: Special = False
    truncate: Annotated[
        bool, Flag("--truncate", section="Tokens", help="Keep the end of a text that is too long for the model.")
    ] = False
    chat: Annotated[
        bool, Flag("--chat", section="Tokens", help="Send each text as a user's message, in the model's chat template.")
    ] = False
    system: Annotated[
        str | None, Flag("--system", metavar="TEXT", section="Tokens", help="The system prompt of a chat.")
    ] = None
    messages: Annotated[
        str | None,
        Flag(
            "--messages",
            metavar="FILE",
            section="Tokens",
            help="Read a chat from JSON, or one chat per line from JSON Lines.",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        options = super().options()
        options["chat"] = options.pop("messages", None) is not None or self.chat
        return options


class FilterFlags(FlagGroup):
    top_k: Annotated[int | None, Flag("--top-k", metavar="K", help="Keep only the K likeliest tokens.")] = None
    top_p: Annotated[
        float | None, Flag("--top-p", metavar="P", help="Keep the fewest tokens whose probabilities reach P.")
    ] = None
    min_p: Annotated[
        float | None, Flag("--min-p", metavar="P", help="Keep tokens at least P times as likely as the best.")
    ] = None


class OutputFlags(FlagGroup):
    format: Annotated[
        str | None,
        Flag(
            "-f",
            "--format",
            metavar="NAME",
            section="Output",
            help="table (on a terminal), tsv (in a pipe), csv, jsonl, json, svg or html.",
        ),
    ] = None
    get: Annotated[
        str | None,
        Flag(
            "--get", metavar="FIELDS", section="Output", help="Print only these comma-separated fields, with no header."
        ),
    ] = None
    output: Annotated[
        str | None,
        Flag(
            "-o", "--output", metavar="FILE", section="Output", help="Write to a file, in the format of its extension."
        ),
    ] = None


Exact = Annotated[
    bool, Flag("--exact", help="Take the string as typed, without the space that a word has in running text.")
]
Top = Annotated[
    int, Flag("-n", "--top", metavar="N", help="How many entries a ranked list has; 0 for all. Default: 10.")
]
Bits = Annotated[bool, Flag("--bits", help="Use bits instead of nats.")]
Explain = Annotated[bool, Flag("--explain", help="Show the formula, with this run's numbers in it.")]
