"""A measure and its experiments, as a model reads them."""

from collections.abc import Sequence

from ....storage.measures import Experiment, Measure, best_of, paired_baseline, value_text
from ....storage.spec.measure import read_target, target_value
from ....storage.text import code
from ..markdown import bullets, paragraphs

_LONGEST_REASON = 160


def measure_line(measure: Measure) -> str:
    aim = f" The target is {_target_text(measure.target)}." if measure.target else ""
    return f"{measure.direction.capitalize()} the value of {code(measure.command)}.{aim}"


def _target_text(written: str) -> str:
    target = read_target(written)
    match target.kind:
        case "value":
            return written
        case "times":
            return f"a value {target.number:g} times as good as the baseline's"
        case "percent":
            return f"a value {target.number:g}% better than the baseline's"


def experiment_line(experiment: Experiment, *, with_note: bool = True, verdict: str = "") -> str:
    """`verdict` takes the place of one that no longer holds."""
    note = f" ({experiment.note})" if with_note and experiment.note and experiment.number else ""
    reason = f"; {experiment.reason[:_LONGEST_REASON]}" if experiment.reason else ""
    text = experiment.text_with(verdict) if verdict else experiment.text
    return f"{experiment.number}{note}: {text}{reason}"


def history_text(experiments: Sequence[Experiment], most: int, *, but_last: bool = False) -> str:
    """The latest, after the baseline."""
    best, rejected = best_of(experiments), _last_rejected(experiments)

    def line(each: Experiment) -> str:
        if not each.is_kept or each is best or not each.number:
            return experiment_line(each)
        is_void = rejected is not None and each.number < rejected.number
        since = "void since the rejection" if is_void else "beaten since"
        return experiment_line(each, verdict=f"a gain, but {since}")

    shown = experiments[:-1] if but_last else experiments
    latest = shown[1:][-most:]
    gap = len(shown) - 1 - len(latest)
    left_out = [f"({gap} more are left out here)"] if gap > 0 else []
    return bullets([*map(line, shown[:1]), *left_out, *map(line, latest)])


def standing_text(measure: Measure | None, experiments: Sequence[Experiment]) -> str:
    """Which tree is the best, or why the agent has none."""
    best = best_of(experiments)
    if (rejected := _last_rejected(experiments)) and not (best and best.number):
        return _after_rejection(rejected, best)
    if best is None:
        return "No tree is the best yet, since none has passed the checks."
    return best_text(measure, experiments, best)


def best_text(measure: Measure | None, experiments: Sequence[Experiment], best: Experiment) -> str:
    """With how far it is from the target."""
    start = paired_baseline(experiments)
    name = f"experiment {best.number}" if best.number else "the baseline"
    unit = "" if measure or best.value is None else " passing tests"
    text = f"The best is {name}, with {value_text(best.value)}{unit}."
    target = None if measure is None or start is None else target_value(measure, start)
    if measure is None or target is None:
        return text
    met = measure.reaches(best.value, target)
    return f"{text} It {'meets' if met else 'misses'} the target, {value_text(target)}."


def experiments_text(measure: Measure | None, experiments: Sequence[Experiment], most: int) -> str:
    if len(experiments) < (1 if measure else 2):
        return ""
    return paragraphs(history_text(experiments, most), standing_text(measure, experiments))


def _last_rejected(experiments: Sequence[Experiment]) -> Experiment | None:
    return next((each for each in reversed(experiments) if each.result == "rejected"), None)


def _after_rejection(rejected: Experiment, baseline: Experiment | None) -> str:
    text = (
        f"The claim of experiment {rejected.number} was rejected, and the trees before it may "
        "share its fault, so their gains no longer count. The rejection undid none of your edits: "
        "mend the fault, and call measure."
    )
    if baseline is None:
        return f"{text} The first tree that passes the checks will be the best."
    return (
        f"{text} Until a tree beats it, the best is the baseline, with "
        f"{value_text(baseline.value)}, so restore_best goes back to before all your work."
    )
