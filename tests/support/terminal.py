"""The real `pigoal` in a pseudo-terminal, and the screen that it draws."""

import time

import pexpect
import pyte

from support.cli import PIGOAL

ESC, UP, DOWN, TAB, ENTER = "\x1b", "\x1b[A", "\x1b[B", "\t", "\r"
CTRL_C, CTRL_D, CTRL_O = "\x03", "\x04", "\x0f"
PATIENCE = 40


class Terminal:
    """The screen is tall, so that all that a test prints stays on it."""

    def __init__(self, project, *arguments, env=None, rows=300, columns=100):
        self.screen = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self.process = pexpect.spawn(
            PIGOAL,
            list(arguments),
            cwd=project.workspace,
            env=project.env | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | (env or {}),
            dimensions=(rows, columns),
        )
        self.process.delaybeforesend = None
        self.sees("pigoal in ")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    @property
    def lines(self):
        rows = self.screen.buffer
        lines = (
            "".join(rows[y][x].data for x in range(max(rows[y], default=-1) + 1)).rstrip()
            for y in range(max(rows, default=-1) + 1)
        )
        return "\n".join(lines).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def status_area(self):
        """From the last rule down: the status, any dialog, and the prompt."""
        lines = self.lines
        rules = [y for y, line in enumerate(lines) if line.startswith("── ") and line.endswith("─")]
        return "\n".join(lines[rules[-1] :]) if rules else ""

    def until(self, condition, what="it"):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"never saw {what} in:\n{self.text}"
            assert self._read() or condition(), f"it ended without {what}:\n{self.text}"

    def sees(self, text, times=1):
        """Wherever its lines were wrapped."""
        self.until(lambda: " ".join(self.text.split()).count(text) >= times, repr(text))

    def shows(self, text):
        self.until(lambda: text in self.status_area, f"{text!r} above the prompt")

    def press(self, *keys):
        self.process.send("".join(keys))

    def enter(self, line):
        self.press(line, ENTER)

    def answer(self, question, line):
        self.shows(question)
        self.enter(line)

    def paste(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~")

    def exit_code(self):
        self.until(lambda: not self._read(), "its end")
        return self.process.wait()

    def _read(self):
        try:
            data = self.process.read_nonblocking(1 << 16, timeout=0.05)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self._stream.feed(data)
        return True
