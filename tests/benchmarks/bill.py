"""What a night costs on the Claude and the OpenAI default. It counts tokens, and waits for nothing.

python tests/benchmarks/bill.py [OTHER_PIGOAL] [--steps N] [--model claude|openai] [--only-other]
"""

import argparse
import json
import random
import subprocess
from collections import Counter

from harness import lean_bench

from support.billing import THOUGHT_TOKENS, AnthropicBilling, OpenAIBilling, tokens
from support.cli import NO_AGENT_PROGRAMS, PIGOAL, events
from support.lean_provider import Answer

TARGET = 0.55
TEXT_TOKENS, RESULT_TOKENS, SUMMARY_TOKENS = 280, 2_500, 2_000
STEP_SECONDS, GAP_SECONDS, STEPS_BETWEEN_GAPS = 10, 600, 50
# This pigoal's name for each model, and the other's. With a base address, the last release sends
# OpenAI's default to Responses only if the name says so.
MODELS = {
    "claude": ("anthropic/claude-sonnet-5-5", "anthropic/claude-sonnet-5-5"),
    "openai": ("openai/gpt-6.2-sol", "openai/responses/gpt-6.2-sol"),
}
WORDS = "the parser reads each line and returns a list of tokens or raises an error for bad input"


def prose(seed, size):
    """So many tokens, in lines of ten words."""
    choose = random.Random(seed).choices
    lines = (" ".join(choose(WORDS.split(), k=10)) for _ in range(size // 5))
    return "\n".join(lines)[: 4 * size]


class Night:
    """The model's side of a run, and its bill."""

    def __init__(self, steps):
        self.steps = steps
        self.billing = {"/v1/messages": AnthropicBilling(), "/v1/responses": OpenAIBilling()}
        self.now = self.taken = self.summaries = self.largest = 0
        self.dollars = Counter()

    def answer(self, path, body):
        number = self.taken + self.summaries
        answer = Answer(number, prose(number, TEXT_TOKENS), thought=prose(-number, THOUGHT_TOKENS))
        self.now += STEP_SECONDS
        answer.counts = counts = self.billing[path].count(body, self.now)
        if not body.get("tools"):
            self.summaries += 1
            answer.text = prose(number, SUMMARY_TOKENS)
        elif self.taken < self.steps:
            answer.call = "bash", json.dumps({"command": f"cat pages/{self.taken}.txt"})
            self.taken += 1
            self.now += 0 if self.taken % STEPS_BETWEEN_GAPS else GAP_SECONDS
        else:
            answer.call = "update_goal", json.dumps({"status": "paused", "reason": "Morning."})
        counts.output = THOUGHT_TOKENS + tokens(answer.text + "".join(answer.call or ()))
        self._charge(counts, self.billing[path].prices(counts), is_step=bool(answer.call))
        return answer

    def _charge(self, counts, prices, *, is_step):
        self.largest = max(self.largest, counts.input)
        whole = prices.of(counts)
        if is_step:
            reads, output = counts.read * prices.read / 1e6, counts.output * prices.output / 1e6
            self.dollars.update({"cache reads": reads, "output": output})
            self.dollars["other input"] += whole - reads - output
        else:
            self.dollars["summaries"] += whole


def run(pigoal, model, steps):
    night = Night(steps)
    with lean_bench(night.answer) as (project, provider):
        for step in range(steps):
            project.write(f"pages/{step}.txt", prose(f"page {step}", RESULT_TOKENS))
        flags = [*provider.flags(model), "--cost-budget", "none", "--json"]
        # The release that had no agent programs refuses their variables.
        result = subprocess.run(
            [pigoal, "run", "Read every page.", *flags],
            cwd=project.workspace,
            env={k: v for k, v in project.env.items() if k not in NO_AGENT_PROGRAMS},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    assert result.stdout, result.stderr
    *story, outcome = events(result)
    assert (night.taken, outcome["reason"]) == (steps, "Morning."), outcome
    bill = night.dollars.total()
    parts = ", ".join(f"{name} ${dollars:.2f}" for name, dollars in night.dollars.items())
    print(
        f"{model} with {pigoal}: ${bill:.2f} ({parts})\n"
        f"  {sum(event['type'] == 'compacted' for event in story)} compactions, "
        f"{night.summaries} summaries, at most {night.largest:,} tokens in a request; "
        f"it charged itself ${outcome['cost_usd']:.2f} ({outcome['cost_usd'] / bill - 1:+.1%})",
        flush=True,
    )
    return bill


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", nargs="?", help="the absolute path of another pigoal command")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--model", choices=MODELS)
    parser.add_argument("--only-other", action="store_true")
    options = parser.parse_args()
    for name in [options.model] if options.model else MODELS:
        ours, theirs = MODELS[name]
        other = options.other and run(options.other, theirs, options.steps)
        own = not options.only_other and run(PIGOAL, ours, options.steps)
        if own and other:
            print(f"{name}: {own / other:.2f} times the other's bill (target: at most {TARGET})")
