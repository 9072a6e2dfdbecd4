from llmscope.cli.flags import Exact, InputFlags, ModelFlags, OutputFlags, Special
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.schema.similarity import Similarity


def command(
    inputs: InputFlags, models: ModelFlags, output: OutputFlags, exact: Exact = False, special: Special = False
) -> int:
    """Compare words by the cosine of their vectors.

    \b
      llmscope similarity hot cold
      llmscope similarity cat dog kitten car truck banana
      for w in cold warm banana; do llmscope similarity hot "$w" --get cosine; done
    """
    request = Similarity(exact=exact, special=special, **models.options())
    return run(request, Source(inputs), output, models.no_worker)
