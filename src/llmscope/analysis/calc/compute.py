import math

from llmscope.schema.calc.compute import FLOPS_PER_PARAM_AND_TOKEN as COST
from llmscope.schema.calc.compute import TOKENS_PER_PARAMETER as RATIO
from llmscope.schema.calc.compute import Budget, Compute, Split
from llmscope.schema.requests import require


def budget(request: Compute) -> Budget:
    params, tokens, flops = request.params, request.tokens, request.flops
    if params and not tokens:
        tokens = flops / (COST * params) if flops else RATIO * params
    elif tokens and not params:
        params = flops / (COST * tokens) if flops else tokens / RATIO
    flops = flops or COST * (params or 0) * (tokens or 0)
    best = math.sqrt(flops / (COST * RATIO))  # flops = COST × N × (RATIO × N)
    optimal = Split(best, RATIO * best)
    run = Split(params, tokens) if params and tokens else optimal
    require(min(run.params, run.tokens) >= 1, "that leaves less than one parameter or token. Check the exponents.")
    return Budget(flops, run, optimal)
