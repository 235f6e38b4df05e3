"""Rows and pictures: from the hub, a data root, or a user's own files."""
