"""The error that a command reports to its user as a sentence, without a traceback."""

EXIT_USAGE = 2


class UsageError(Exception):
    """A file, setting or argument is wrong. The text names the cause and the remedy."""
