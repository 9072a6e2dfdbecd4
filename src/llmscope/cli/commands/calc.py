"""Work the textbook's steps on numbers that you type.

\b
  llmscope calc softmax 2 1 0.1 -1 2
  llmscope calc neuron --inputs 1,0.5,-1 --weights 0.8,-0.2,0.4 --bias 0.1
  llmscope calc cosine 1,2,3 2,4,5
  llmscope calc bow "A cat does cat things"

No model is needed. On a terminal you see the working; in a pipe, rows.
"""

from llmscope.cli.calc.compute import compute
from llmscope.cli.calc.layers import mlp, neuron, norm
from llmscope.cli.calc.probability import loss, softmax
from llmscope.cli.calc.vectors import attention, cosine, positions
from llmscope.cli.calc.words import bow, classify

SUBCOMMANDS = (softmax, loss, neuron, mlp, norm, cosine, attention, positions, bow, classify, compute)
CONTEXT_SETTINGS = {"ignore_unknown_options": True}  # so that a negative number needs no --
