"""Export files: the log as lines that can be checked with no database."""
