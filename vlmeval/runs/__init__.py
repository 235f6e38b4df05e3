"""A run: choose the items, pose them, plan their jobs, admit them to a folder, and journal the responses."""
