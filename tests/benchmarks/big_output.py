"""What a sandbox costs: to start, per command, to close, and for 500 MB of output.

Run: python tests/benchmarks/big_output.py
"""

import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.levels import BACKENDS, why_not
from pigoal.sandbox.policy import Policy
from pigoal.sandbox.requests import Bash
from pigoal.sandbox.sandbox import Sandbox

MB = 1_000_000


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def memory(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def disk(root):
    return sum(path.stat().st_size for path in root.rglob("*") if path.is_file())


def measure(level, root):
    (root / "work").mkdir()
    tempfile.tempdir = str(root)
    sandbox = Sandbox(Policy(level=level, workspace=root / "work", outputs=root / "outputs"))

    def bash(command):
        assert not sandbox.call(Bash(command), 600, Cancel()).is_error

    start = seconds(lambda: bash("true"))
    each = statistics.median(seconds(lambda: bash("true")) for _ in range(300))
    me = psutil.Process()
    resident = memory(me.children(recursive=True))
    idle, peak_memory, peak_disk = resident + memory([me]), 0, 0
    flood = threading.Thread(target=bash, args=[f"yes 'a line of output' | head -c {500 * MB}"])
    began = time.perf_counter()
    flood.start()
    while flood.is_alive():
        flood.join(0.005)
        peak_memory = max(peak_memory, memory([me, *me.children(recursive=True)]) - idle)
        peak_disk = max(peak_disk, disk(root))
    took = time.perf_counter() - began
    print(
        f"{level:10}  start {start * 1000:.0f} ms, command {each * 1000:.1f} ms, "
        f"close {seconds(sandbox.close) * 1000:.0f} ms, resident {resident / MB:.0f} MB; "
        f"500 MB of output: {took:.1f} s, +{peak_memory / MB:.0f} MB memory, "
        f"{peak_disk / MB:.1f} MB disk"
    )
    return peak_memory < 50 * MB and peak_disk < 20 * MB


if __name__ == "__main__":
    temp, within_limits = tempfile.gettempdir(), []
    for level in BACKENDS:
        if why_not(level) is None:
            with tempfile.TemporaryDirectory(dir=temp) as root:
                within_limits.append(measure(level, Path(root)))
    sys.exit(0 if within_limits and all(within_limits) else 1)
