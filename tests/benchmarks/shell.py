"""The shell's time to its prompt, its echo while litellm loads, and its CPU while a goal waits."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from pigoal.sandbox.levels import strongest
from support.cli import Project
from support.model_server import Call, ModelServer
from support.terminal import CTRL_D, Terminal


def timed(act):
    began = time.monotonic()
    return act(), time.monotonic() - began


def echo(shell, times):
    shell.press("x")
    shell.shows("> " + "x" * times)


with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
    project = Project(Path(folder), server)
    project.env["PIGOAL_SANDBOX"] = strongest()
    starts, echoes, exits = [], [], []
    for _ in range(5):
        shell, seconds = timed(lambda: Terminal(project, *server.flags("anthropic"), rows=24))
        starts.append(seconds)
        with shell:
            for times in range(1, 31):
                echoes.append(timed(lambda: echo(shell, times))[1])  # noqa: B023
                time.sleep(0.05)
            shell.press("\x15", CTRL_D)
            code, seconds = timed(shell.exit_code)
            assert code == 0, shell.text
            exits.append(seconds)
    print(f"to the prompt: {statistics.median(starts):.2f} s (median of 5)")
    print(f"echo while litellm loads: {statistics.median(echoes):.3f} s, worst {max(echoes):.3f} s")
    print(f"leaving while it loads: {statistics.median(exits):.2f} s")

    server.script("worker", Call("wait", seconds=600))
    with Terminal(project, rows=24) as shell:
        shell.enter("/goal-direct Wait")
        shell.shows("waiting")
        process = psutil.Process(shell.process.pid)
        process.cpu_percent()
        end = time.monotonic() + 10
        shell.until(lambda: time.monotonic() > end)
        print(f"a waiting goal: {process.cpu_percent():.1f}% of a core")
