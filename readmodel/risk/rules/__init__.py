"""The methodologies, written against the inputs that all protocols share."""
