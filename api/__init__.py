"""HTTP and nothing else: no SQL, no folding."""
