"""Pure functions from responses to counts, and from counts to figures with intervals."""
