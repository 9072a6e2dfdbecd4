"""The calculations of `llmscope calc` as Python functions, such as `calc.softmax([2, 1, 0.1], temperature=2)`."""

from llmscope.api import function_for, textless_function
from llmscope.schema.calc.compute import Compute
from llmscope.schema.calc.layers import Mlp, Neuron, Norm
from llmscope.schema.calc.probability import Loss, Softmax
from llmscope.schema.calc.vectors import Attention, Cosine, Positions
from llmscope.schema.calc.words import Bow, Classify

softmax = textless_function(Softmax)
loss = textless_function(Loss)
neuron = textless_function(Neuron)
mlp = textless_function(Mlp)
norm = textless_function(Norm)
cosine = textless_function(Cosine)
attention = textless_function(Attention)
positions = textless_function(Positions)
compute = textless_function(Compute)
bow = function_for(Bow)
classify = function_for(Classify)
