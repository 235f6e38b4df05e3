"""lm-eval's task and group YAML, compiled to our tasks."""
