"""Hold rows out of training files. docs/internals/files.md has the rules and their reasons."""
