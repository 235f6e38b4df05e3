"""nanoVLM's checkpoints, through the stock Llama and SigLIP classes. No nanoVLM code is run."""
