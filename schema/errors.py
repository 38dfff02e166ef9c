"""The one kind of error that is shown to an operator as it is."""


class LedgerfoldError(Exception):
    """A failure whose message names the cause and the next step, so it needs no traceback."""
