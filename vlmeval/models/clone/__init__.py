"""Read the project that a checkpoint lies in, without running any of it.

A changed RoPE or norm has the same tensors as the stock one, so only the code shows which model was trained.
"""
