"""Results as people read them: terminal, Markdown, CSV and HTML. These only render; they score nothing."""
