"""The errors that the user can cure."""


class UsageError(Exception):
    """Wrong usage or set-up. Its text is one line that names the cause and the cure."""
