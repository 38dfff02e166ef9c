"""Safety scores for lending markets, folded from observations."""
