"""MiniMind and MiniMind-V checkpoints, loaded into stock transformers classes."""
