from typing import Annotated

from llmscope.cli.destination import draws
from llmscope.cli.flags import Explain, FilterFlags, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags, Top
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.generate import Generate
from llmscope.schema.results import Note


def command(
    inputs: InputFlags,
    filters: FilterFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    max_tokens: Annotated[int, Flag("--max-tokens", metavar="N", help="Write at most N tokens. Default: 40.")] = 40,
    stop: Annotated[
        list[str] | None, Flag("--stop", metavar="TEXT", help="Stop just before this text. May be repeated.")
    ] = None,
    samples: Annotated[int, Flag("--samples", metavar="N", help="Sample N continuations of each text.")] = 1,
    trace: Annotated[bool, Flag("--trace", help="Show each step, with the alternatives.")] = False,
    top: Top = 10,
    match: Annotated[
        str | None, Flag("--match", metavar="REGEX", help="Report how often continuations have a match.")
    ] = None,
    max_rate: Annotated[
        float | None, Flag("--max-rate", metavar="R", help="Exit with status 1 if more than this share match.")
    ] = None,
    explain: Explain = False,
    seed: Annotated[int | None, Flag("--seed", metavar="N", help="Sample, and do so repeatably.")] = None,
    temperature: Annotated[
        float | None, Flag("-T", "--temperature", metavar="T", help="Sample at this temperature; 0 is greedy.")
    ] = None,
) -> int:
    """Continue a text, a token at a time.

    \b
      llmscope generate "The capital of France is"
      llmscope generate "Once upon a time" -T 0.8 --top-p 0.9 --seed 1 --trace
      llmscope generate "The capital of France is" --samples 50 --max-tokens 3 --match Paris
      llmscope generate "Name a fruit." --chat -m smollm2

    It is greedy unless -T, a filter, --seed or --samples asks for sampling.
    """
    request = Generate(
        max_tokens=max_tokens,
        stop=stop or [],
        temperature=temperature,
        seed=seed,
        samples=samples,
        trace=trace,
        top=top,
        match=match,
        max_rate=max_rate,
        explain=explain,
        **filters.options(),
        **models.options(),
        **prompt.options(),
    )
    source = Source(inputs, messages=prompt.messages)
    if request.seed != seed and not draws(output):  # a picture has it in its heading
        source.notes.append(Note("seed", f"to repeat this run, add --seed {request.seed}"))
    return run(request, source, output, models.no_worker)
