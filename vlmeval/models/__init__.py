"""Backends: they answer requests, and never see references or metrics."""
