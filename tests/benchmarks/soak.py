"""The long form of the fault test: `python tests/benchmarks/soak.py [kills|steps]`.

Exits non-zero if anything is lost, repeated or left running, or if memory or disk grows too fast.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from pigoal.actors import GoalSpec, events
from pigoal.actors.models import Usage
from pigoal.sandbox.levels import strongest
from pigoal.storage.conversation import AssistantMessage, ToolCall
from support.runner import Runner, leave_litellm_unloaded

KILLS, GOALS = 1_000, 4
STEPS, WINDOW = 10_000, 200_000
MB = 2**20

leave_litellm_unloaded()  # its 200 MB would hide the growth that this test looks for


def kill_one_goal(root, seed):
    from support.chaos import Chaos  # each runner imports this file, and needs none of that
    from support.model_server import ModelServer

    (root / str(seed)).mkdir()
    with ModelServer() as server:
        chaos = Chaos(root / str(seed), server, strongest(), seed)
        while chaos.counts["kills"] < KILLS // GOALS:
            chaos.round()
        chaos.finish()
    return chaos.counts


def kills(root):
    with ProcessPoolExecutor(GOALS, get_context("spawn")) as pool:
        counts = sum(pool.map(partial(kill_one_goal, root), range(1, GOALS + 1)), Counter())
    return [f"{name}: {count:,}" for name, count in sorted(counts.items())]


class Sample(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory: int


class Treadmill(BaseHTTPRequestHandler):
    """A model that always runs one more command. Unlike `ModelServer`, it keeps no request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        from support.wires.chat import OpenAIWire
        from support.wires.common import Asked

        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert len(body) // 4 <= WINDOW
        is_step = b'"tools":' in body
        message = self.server.step() if is_step else AssistantMessage("Notes so far. " * 300)
        asked = Asked("worker", {"model": "worker", "stream_options": {"include_usage": True}}, {})
        wire = OpenAIWire()
        reply, end = wire.events(asked, message, Usage(len(body) // 4, 100), False)
        data = "".join(map(wire.frame, reply + end)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def steps(root):
    workspace, state = root / "project", root / "state"
    workspace.mkdir()
    (workspace / "page").write_text("the quick brown fox jumps over the lazy dog\n" * 350)
    samples, disk = [], {}

    def step():
        process = psutil.Process(runner.process.pid)
        cpu = sum(process.cpu_times()[:2])
        samples.append(Sample(time.monotonic(), cpu, process.memory_info().rss))
        number = len(samples)
        if number % 1000 == 0:
            files = [path for path in root.rglob("*") if path.is_file()]
            disk[number] = sum(path.stat().st_size for path in files)
        command = "yes | head -c 200M" if number == 200 else f"cat page; echo {number} | tee last"
        name, arguments = "bash", {"command": command}
        if number >= STEPS:
            name, arguments = "update_goal", {"status": "blocked", "reason": "Enough."}
        call = ToolCall(f"call_{number}", name, json.dumps(arguments))
        return AssistantMessage("Next, the page again. " * 10, (call,))

    methods = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Treadmill) as server:
        server.step = step
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "model": "openai/worker",
            "api_base": f"http://127.0.0.1:{server.server_port}/v1",
            "context_window": WINDOW,
            "sandbox": strongest(),
            "state_dir": state,
        }
        for _ in ("the run", "a resume"):
            with Runner(workspace, GoalSpec("Read on."), settings, {}) as runner:
                methods += [e.method for e in runner.events() if isinstance(e, events.Compacted)]
            assert runner.outcome.reason == "Enough.", runner.outcome
        server.shutdown()

    lines = [f"compactions: {len(methods)}, with a summary: {methods.count('summarised')}"]
    memory = {}
    for mark in (1000, STEPS):
        last = samples[mark - 500 : mark]
        memory[mark] = max(sample.memory for sample in last)
        seconds, cpu, _ = (
            (b - a) / (len(last) - 1) for a, b in zip(last[0], last[-1], strict=True)
        )
        lines.append(
            f"step {mark:,}: {memory[mark] / MB:.1f} MiB, {seconds * 1000:.1f} ms a step "
            f"({cpu * 1000:.1f} ms of the runner's CPU)"
        )
    marks = pairwise(samples[0:STEPS:999])
    each = (f"{(b.cpu_seconds - a.cpu_seconds) / 999 * 1000:.0f}" for a, b in marks)
    lines.append("ms of CPU for a step, by 1,000 steps: " + " ".join(each))
    lines.append(f"a resume after that: {samples[-1].memory / MB:.1f} MiB")
    lines.append("MiB on disk, by 1,000 steps: " + " ".join(f"{n / MB:.0f}" for n in disk.values()))
    early, late = disk[4000] - disk[1000], disk[STEPS] - disk[STEPS - 3000]
    assert max(memory[STEPS], samples[-1].memory) <= 1.1 * memory[1000], lines
    assert late <= 1.1 * early, lines
    return lines


def timed(part):
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="pigoal-soak-") as root:
        os.environ["XDG_CONFIG_HOME"] = root  # none of the developer's settings
        for name in [name for name in os.environ if name.startswith("PIGOAL_")]:
            del os.environ[name]
        lines = part(Path(root).resolve())
    head = f"{part.__name__} ({strongest()}, {time.monotonic() - began:.0f} s)"
    print(head, *lines, sep="\n  ", flush=True)


def main():
    parts = {"kills": kills, "steps": steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="both, if not given")
    chosen = parser.parse_args().part
    for part in [parts[chosen]] if chosen else parts.values():
        timed(part)


if __name__ == "__main__":
    main()
