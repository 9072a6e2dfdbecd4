"""The parts of training: a corpus, its tokens in batches, a model to change, and gradient descent."""
