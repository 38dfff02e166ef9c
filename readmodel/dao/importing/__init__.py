"""Moving in from an ourdao-backend database."""
