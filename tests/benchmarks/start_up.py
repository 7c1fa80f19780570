"""Quick commands beside a bare import of typer and rich, the shell's first prompt, and waiting."""

import statistics
import subprocess
import sys
import time

import pexpect
import psutil
from harness import bench, median_seconds

from support.cli import PIGOAL, until
from support.model_server import Call, Status
from support.terminal import Terminal


def quick_commands(project, server):
    server.script("worker", Call("update_goal", status="paused", reason="Later."))
    project.run("run", "A goal to look at")
    (goal_file,) = project.goal_files()
    active = goal_file.read_text().replace('"status": "paused"', '"status": "active"')

    def bare():
        command = [sys.executable, "-c", "import typer, rich.console"]
        subprocess.run(command, env=project.env, capture_output=True, check=True)

    def command(name):
        def run():
            if name == "pause":
                goal_file.write_text(active)
            project.run(name).check_returncode()

        return run

    names = ["--help", "list", "status", "pause"]
    base, *times = median_seconds(bare, *map(command, names))
    print(f"import typer, rich.console: {base * 1000:.0f} ms")
    for name, seconds in zip(names, times, strict=True):
        print(f"{name}: {seconds * 1000:.0f} ms ({seconds / base:.2f} times)")


def first_prompt(project, _server):
    seconds = []
    for _ in range(7):
        began = time.perf_counter()
        env = project.env | {"TERM": "xterm", "PIGOAL_CLIENT": "litellm"}
        shell = pexpect.spawn(PIGOAL, cwd=project.workspace, env=env)
        shell.expect_exact("\x1b[?2004h")  # the prompt has the terminal, and reads keys
        seconds.append(time.perf_counter() - began)
        shell.terminate(force=True)
    print(f"the shell takes input after {sorted(seconds)[3] * 1000:.0f} ms")


def echo(project, server):
    seconds = []
    with Terminal(project, *server.flags("anthropic"), rows=24) as shell:
        for count in range(1, 61):
            began = time.perf_counter()
            shell.press("x")
            shell.shows("> " + "x" * count)
            seconds.append(time.perf_counter() - began)
            time.sleep(0.05)
    usual, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"a key shows after {usual:.0f} ms while litellm loads, and {worst:.0f} ms at worst")


def waiting(project, server):
    for cause, steps in {
        "a rate limit": [Status(429, "Slow down", retry_after=600)],
        "a job": [Call("bash", command="sleep 600", background=True), Call("wait")],
    }.items():
        server.script("worker", *steps)
        env = project.env | {"TERM": "xterm"}
        run = pexpect.spawn(PIGOAL, ["run", "Wait"], cwd=project.workspace, env=env)
        until(lambda: not server.remaining("worker"))
        run.expect(pexpect.TIMEOUT, timeout=2)
        tree = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        before = sum(sum(each.cpu_times()[:2]) for each in tree)
        run.expect(pexpect.TIMEOUT, timeout=20)
        used = sum(sum(each.cpu_times()[:2]) for each in tree) - before
        print(f"waiting for {cause}, with the live view: {used / 20:.2%} of a core")
        run.terminate(force=True)


if __name__ == "__main__":
    for measure in (quick_commands, first_prompt, echo, waiting):
        with bench() as parts:
            measure(*parts)
