"""The errors that the user can cure."""


class UsageError(Exception):
    """Wrong usage or set-up. Its text is one line that names the cause and the cure."""


class TextError(UsageError):
    """A fault at one line of a file."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}.")
        self.line = line
        self.problem = problem


def quoted(text: str) -> str:
    """Someone's text, fit for a one-line message: short, with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:59] + "…")
