from typing import Annotated, Literal

from msgspec.structs import replace

from llmscope.cli.flags import Exact, Explain, Flag, FlagGroup, InputFlags, OutputFlags, Special
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.core.saving import require_apart
from llmscope.schema.requests import require
from llmscope.schema.train import Train


def _training(name: str, metavar: str, help: str) -> Flag:
    return Flag(name, metavar=metavar, section="Training", help=help)


def _shape(name: str, help: str) -> Flag:
    return Flag(name, metavar="N", section="A new model", help=help)


class TrainingFlags(FlagGroup):
    steps: Annotated[
        int | None, _training("--steps", "N", "Updates to make. Default: by the corpus, up to 1,200, or 60 with -m.")
    ] = None
    lr: Annotated[
        float | None, _training("--lr", "RATE", "The peak learning rate. Default: 0.003, or 0.0001 with -m.")
    ] = None
    optimizer: Annotated[
        Literal["adamw", "sgd"] | None, _training("--optimizer", "NAME", "adamw (the default) or sgd.")
    ] = None
    batch: Annotated[int | None, _training("--batch", "N", "Windows in a step. Default: 16, or 4 with -m.")] = None
    window: Annotated[int | None, _training("--window", "N", "Tokens read at once. Default: 64, or 128 with -m.")] = (
        None
    )
    seed: Annotated[int | None, _training("--seed", "N", "The same seed gives the same model. Default: 0.")] = None
    held_out: Annotated[
        float | None, _training("--held-out", "SHARE", "How much to measure on and never learn. Default: 0.05.")
    ] = None
    keep_held_out: Annotated[
        bool, Flag("--keep-held-out", section="Training", help="Save that text with the model, as held_out.jsonl.")
    ] = False
    device: Annotated[
        str | None, _training("--device", "NAME", "auto (CUDA if present), cpu, cuda, cuda:N or mps.")
    ] = None
    dtype: Annotated[str | None, _training("--dtype", "TYPE", "float32, or bfloat16 for a step's products.")] = None
    offline: Annotated[bool | None, Flag("--offline", section="Training", help="Never download.")] = None
    layers: Annotated[int | None, _shape("--layers", "Blocks. Default: 4.")] = None
    heads: Annotated[int | None, _shape("--heads", "Attention heads in a block. Default: 4.")] = None
    width: Annotated[int | None, _shape("--width", "Numbers in a token's vector. Default: 128.")] = None
    vocab_size: Annotated[int | None, _shape("--vocab-size", "Tokens. Default: by the corpus, up to 2,048.")] = None


def command(
    inputs: InputFlags,
    training: TrainingFlags,
    output: OutputFlags,
    save: Annotated[
        str | None, Flag("--save", metavar="FOLDER", help="Keep the model in this new or empty folder.")
    ] = None,
    model: Annotated[
        list[str] | None, Flag("-m", "--model", metavar="NAME", help="Fine-tune a copy of this model.")
    ] = None,
    watch: Annotated[
        str | None, Flag("--watch", metavar="PROMPT", help="Follow the probability of --target after this.")
    ] = None,
    target: Annotated[str | None, Flag("--target", metavar="WORD", help="The word that --watch follows.")] = None,
    exact: Exact = False,
    messages: Annotated[
        str | None,
        Flag("--messages", metavar="FILE", section="Input", help="Learn the assistant's turns of chats in JSON Lines."),
    ] = None,
    system: Annotated[
        str | None, Flag("--system", metavar="TEXT", section="Input", help="A system prompt for every chat.")
    ] = None,
    bos: Annotated[
        bool | None,
        Flag("--bos/--no-bos", section="Tokens", help="Begin each window with the start token, or not."),
    ] = None,
    special: Special = False,
    prompt: Annotated[str | None, Flag("--prompt", metavar="TEXT", help="What the samples continue.")] = None,
    report_every: Annotated[
        int | None, Flag("--report-every", metavar="N", help="Steps between reports. Default: 20 reports, 5 with -m.")
    ] = None,
    explain: Explain = False,
    no_worker: Annotated[bool, Flag("--no-worker", help="Always so: train runs in its own process.")] = False,
) -> int:
    """Train a small GPT from random weights, or fine-tune a model, and watch it learn.

    \b
      llmscope train -i corpus.txt --save my-model
      llmscope train -i corpus.txt --steps 100 --optimizer sgd --explain
      llmscope train -m distilgpt2 -i facts.txt --watch "Owls eat" --target figs
      llmscope train -m distilgpt2 --messages chats.jsonl --save my-assistant

    Ctrl-C stops early and saves what has been learned.
    """
    files = inputs.files or []
    as_typed = inputs.column or inputs.whole is not None or messages
    if not as_typed and any(path.lower().endswith((".jsonl", ".ndjson")) for path in files):
        require(len(files) == 1, "chats are read from one file. Join them: cat *.jsonl | llmscope train --messages -")
        inputs, messages = replace(inputs, files=None), files[0]
    request = Train(
        model=model or [],
        save=save,
        watch=watch,
        target=target,
        exact=exact,
        prompt=prompt,
        report_every=report_every,
        explain=explain,
        chat=messages is not None,
        system=system,
        bos=bos,
        special=special,
        **training.options(),
    )
    require_apart(save, output.output)
    source = Source(inputs, documents=True, messages=messages)
    return run(request, source, output, no_worker=True)
