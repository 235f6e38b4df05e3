"""Pure functions from responses to counts, and from counts to estimates with intervals."""
