"""nanoVLM's checkpoints, through the stock Llama and SigLIP classes. No nanoVLM code is run."""

from vlmeval.models.nanovlm.config import is_nanovlm
from vlmeval.models.nanovlm.loader import load_folder

__all__ = ["is_nanovlm", "load_folder"]
