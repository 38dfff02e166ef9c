"""The outside world, and appending facts."""
