"""A model behind an OpenAI-compatible server. MODEL is its URL, with `#name` if it serves several."""
