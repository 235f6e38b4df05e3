"""Results as people read them: terminal, Markdown, CSV and HTML."""
