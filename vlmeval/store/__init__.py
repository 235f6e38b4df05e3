"""The run folder: its declared format and the journal. It decides nothing."""
