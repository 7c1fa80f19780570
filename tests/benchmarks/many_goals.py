"""32 goals at once against one: worktree, baseline, work, check, audit and commit each.

python tests/benchmarks/many_goals.py [STEPS]
"""

import subprocess
import sys
import time

from harness import bench, watch

from support.cli import approval, claim
from support.model_server import Call
from support.projects import commit_all, write

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 30
GOALS = 32


def work(request):
    time.sleep(1)
    step = len(request.results)
    return Call("bash", command=f"echo {step} | tee -a out.txt") if step < STEPS else claim()


def judge(request):
    time.sleep(1)
    return approval()[len(request.results)]


def run(goals, client):
    with bench() as (project, server):
        specs = {f"{n}.md": f"Goal {n}\n\n## Checks\n- `test -f out.txt`\n" for n in range(goals)}
        commit_all(write(project.workspace, specs))
        server.script("worker", *[work] * goals * (STEPS + 1))
        server.script("judge", *[judge] * goals * 3)
        flags = ["--jobs", goals, "--client", client]
        process = project.start("batch", *specs, *flags, stdout=subprocess.DEVNULL)
        figures = watch(process)
        assert process.returncode == 0, process.stderr.read()
        return figures


if __name__ == "__main__":
    for client in ("openai", "litellm"):
        (one_s, one_mb), (many_s, many_mb) = run(1, client), run(GOALS, client)
        print(
            f"{client}: 1 goal {one_s:.1f} s, {one_mb:.0f} MB; {GOALS} goals {many_s:.1f} s "
            f"({many_s / one_s:.2f} times), {many_mb:.0f} MB "
            f"({(many_mb - one_mb) / (GOALS - 1):.1f} MB for each added)"
        )
