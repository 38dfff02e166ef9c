"""The response archive: what upstream servers answered, byte for byte."""
