"""The run folder: its declared format, the journal and atomic writes. It decides nothing."""
