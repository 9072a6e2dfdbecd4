from typing import Annotated

from llmscope.cli.calc.reading import calculate, given_or_piped, matrix, vector
from llmscope.cli.flags import Flag, OutputFlags
from llmscope.schema.calc.vectors import Attention, Cosine, PositionKind, Positions
from llmscope.schema.requests import require


def cosine(output: OutputFlags, vectors: Annotated[list[str] | None, Flag(metavar="VECTOR")] = None) -> int:
    """Measure the angle between vectors.

    \b
      llmscope calc cosine 1,2,3 2,4,5
      llmscope calc cosine 1,0 0,1 -1,0 --get a,b,cosine

    With no arguments, each line of stdin is a vector.
    """
    return calculate(Cosine(matrix(given_or_piped(vectors), "cosine")), output)


def attention(
    output: OutputFlags,
    query: Annotated[
        list[str] | None, Flag("-q", "--query", metavar="Q,Q,...", help="A query. Repeat it, or put ; between queries.")
    ] = None,
    key: Annotated[list[str] | None, Flag("-k", "--key", metavar="K,K,...", help="The keys, likewise.")] = None,
    value: Annotated[list[str] | None, Flag("-v", "--value", metavar="V,V,...", help="A value for each key.")] = None,
    scale: Annotated[bool, Flag("--scale/--no-scale", help="Divide the scores by √d (the default), or not.")] = True,
    causal: Annotated[bool, Flag("--causal/--no-causal", help="Mask later positions (the default), or not.")] = True,
) -> int:
    """Work out attention on small queries, keys and values.

    \b
      llmscope calc attention
      llmscope calc attention --no-causal --no-scale
      llmscope calc attention -q "1,0; 0,1" -k "1,0; 1,1" -v "10,0; 0,10"

    With no vectors, it works an example. Fewer queries than keys are the last positions, as in generation.
    """
    if not (query or key or value):
        query, key, value = ["1,0; 0,2; 1,1"], ["1,0; 0,1; 1,1"], ["10,0; 0,10; 5,5"]
    require(query and key and value, "give all of --query, --key and --value, or none for an example.")
    queries, keys, values = matrix(query or [], "--query"), matrix(key or [], "--key"), matrix(value or [], "--value")
    return calculate(Attention(queries, keys, values, scale, causal), output)


def positions(
    output: OutputFlags,
    kind: Annotated[
        PositionKind, Flag("--kind", metavar="NAME", help="sinusoidal (the default) or rope.")
    ] = "sinusoidal",
    length: Annotated[int, Flag("--length", metavar="N", help="How many positions. Default: 16.")] = 16,
    width: Annotated[int | None, Flag("--width", metavar="N", help="How many dimensions. Default: 32.")] = None,
    base: Annotated[float, Flag("--base", metavar="B", help="Sets the slowest wave. Default: 10000.")] = 10_000.0,
    query: Annotated[str | None, Flag("-q", "--query", metavar="Q,Q,...", help="RoPE's query. Default: ones.")] = None,
    key: Annotated[str | None, Flag("-k", "--key", metavar="K,K,...", help="RoPE's key. Default: ones.")] = None,
) -> int:
    """Draw position vectors, or RoPE's rotations.

    \b
      llmscope calc positions
      llmscope calc positions --length 48 --width 64
      llmscope calc positions --kind rope -q 1,0,2,1 -k 0,1,1,-1 --length 8
    """
    typed = [None if text is None else vector(text, flag) for text, flag in ((query, "--query"), (key, "--key"))]
    return calculate(Positions(kind, length, width, base, *typed), output)
