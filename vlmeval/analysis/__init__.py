"""From stored runs to typed results: scores, comparisons, judging and contamination."""
