"""Backends: they answer requests, and never see references or metrics."""

import sys

if sys.platform == "win32":  # There, Arrow's libraries can crash if they are loaded after torch's.
    import datasets  # noqa: F401
