"""A run: plan the requests, journal the responses, and derive results from the journal."""
