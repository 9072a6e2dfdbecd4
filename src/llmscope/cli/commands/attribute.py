from typing import Annotated

from llmscope.cli.flags import Exact, Flag, InputFlags, ModelFlags, OutputFlags, PromptFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.attribute import Attribute, Method


def command(
    inputs: InputFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    output: OutputFlags,
    target: Annotated[
        str | None, Flag("--target", metavar="WORD", help="The token whose logit is explained. Default: the likeliest.")
    ] = None,
    versus: Annotated[
        str | None, Flag("--versus", metavar="WORD", help="Explain the target's lead over this token instead.")
    ] = None,
    method: Annotated[
        Method, Flag("--method", metavar="NAME", help="direct (the default), ablate, patch or gradient.")
    ] = "direct",
    source: Annotated[
        str | None, Flag("--source", metavar="TEXT", help="The prompt to patch from, with as many tokens.")
    ] = None,
    each: Annotated[
        bool, Flag("--each", help="Patch the residual stream at each layer and position, instead of heads and MLPs.")
    ] = False,
    baseline: Annotated[
        str | None,
        Flag("--baseline", metavar="WORD", help="The token that gradients compare each token with. Default: a space."),
    ] = None,
    exact: Exact = False,
    top: Annotated[
        int | None,
        Flag("-n", "--top", metavar="N", help="Rank the N largest effects; 0 for all. Default: 10 drawn, all as rows."),
    ] = None,
) -> int:
    """Show which heads, MLPs or tokens make a prediction.

    \b
      p="When Mary and John went to the store, John gave a drink to"
      q="When Mary and John went to the store, Mary gave a drink to"
      llmscope attribute "$p" --target Mary --versus John
      llmscope attribute "$p" --target Mary --versus John --method ablate
      llmscope attribute "$p" --target Mary --versus John --method patch --source "$q"
      llmscope attribute "$p" --target Mary --versus John --method gradient

    \b
    direct    what each part adds to the logit; the rows sum to it
    ablate    the change when each part is switched off
    patch     the change when each part is taken from the run on --source
    gradient  integrated gradients over the input tokens
    """
    request = Attribute(
        target=target,
        versus=versus,
        method=method,
        source=source,
        each=each,
        baseline=baseline,
        exact=exact,
        top=top,
        **models.options(),
        **prompt.options(),
    )
    return run(request, Source(inputs, messages=prompt.messages), output, models.no_worker)
