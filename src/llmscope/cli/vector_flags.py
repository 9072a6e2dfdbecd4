"""The flags with which `embed` and `similarity` choose a text's vector."""

from typing import Annotated

from llmscope.cli.flags import Exact, Flag, FlagGroup, Top


class VectorFlags(FlagGroup):
    word: Annotated[
        list[str] | None,
        Flag(
            "--word",
            metavar="WORD",
            help="With --layer: this word of each text, or @N for a position. Repeat it to give each text its own.",
        ),
    ] = None
    static: Annotated[
        bool, Flag("--static", help="Read the embedding matrix even if the model makes sentence vectors.")
    ] = False
    exact: Exact = False
    top: Top = 10
