"""Was a benchmark in the training data? Text overlap, near-duplicate pictures and Min-K% Prob."""
