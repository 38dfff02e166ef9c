"""Folding and reading."""
