"""A run: choose the items, prompt them, plan their jobs, prepare the folder, and journal the responses."""
