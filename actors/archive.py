"""A goal's evidence and checkpoints, for those who look at them outside its run."""

from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from ..sandbox.cancel import Cancel
from ..sandbox.policy import Policy
from ..storage import locks, worktrees
from ..storage.checkpoints import remove_tree
from ..storage.errors import UsageError
from ..storage.evidence import Checkpoint, Restored
from ..storage.records import Closed, Goal
from ..storage.repository import Repository
from .gate import Gate
from .launch import hold_tree
from .office import Office
from .rules.approval import total_spend
from .rules.verdict import criteria
from .view import interrupted_in
from .views import Report


class Archive:
    def __init__(self, office: Office) -> None:
        self._places = office.places
        self._reader = office.reader
        self._clock = office.clock

    def check_base(self, ref: str) -> None:
        workspace = self._places.workspace
        repository = Repository.around(workspace)
        if repository is None:
            raise UsageError(
                f"{workspace} is in no git repository, and an audit needs a base commit"
            )
        if repository.commit(ref) is None:
            raise UsageError(f"there is no commit {ref!r}: give --base a branch, tag or commit")

    def report(self, goal: Goal) -> Report:
        dossier, gate = self._reader.dossier(goal), self._gate(goal)
        terms = dossier.terms if dossier else goal.terms
        verdicts = dossier.verdicts if dossier else ()
        span, best = self._span(goal, gate), gate.best()
        journal = self._places.state.goal(goal.id).read_spend(
            charge_in_flight=not self._reader.running(goal)
        )
        unsigned = bool(dossier and dossier.awaits_sign_off) and not isinstance(goal.state, Closed)
        unfinished = goal.state.status != "complete" and not unsigned
        return Report(
            goal=self._reader.status(goal),
            spec=terms.spec,
            criteria=criteria(terms, verdicts[-1].examination if verdicts else None),
            baseline=dossier and dossier.baseline,
            verdicts=verdicts,
            changes=gate.changes(*span) if span else None,
            questions=dossier.questions if dossier else (),
            spend=total_spend(goal, journal),
            result=dossier.result if dossier else "",
            best_checkpoint=best.number if best and unfinished else None,
            awaits_sign_off=unsigned,
        )

    def diff(self, goal: Goal) -> str:
        gate = self._gate(goal)
        span = self._span(goal, gate)
        if span is None:
            raise _no_checkpoints(goal)
        return gate.patch(*span)

    def checkpoints(self, goal: Goal) -> list[Checkpoint]:
        return self._gate(goal).checkpoints()

    def restore(self, goal: Goal, number: int) -> Restored:
        gate = self._gate(goal)
        if not gate.checkpoints():
            raise _no_checkpoints(goal)
        workspace = self._workspace(goal)
        if not workspace.is_dir():
            raise UsageError(f"the worktree {workspace} is gone, so there is nowhere to restore to")
        with ExitStack() as held:
            hold_tree(workspace, held)
            # A goal in a worktree holds no other lock.
            hold = locks.hold_goal(self._places.goals_dir, goal.id)
            if hold is None:
                raise UsageError(f"goal {goal.id} is running: stop it with `pigoal pause`")
            held.callback(hold.release)
            return gate.restore(number)

    def prune(self, days: float) -> dict[str, int]:
        if not 0 <= days < 100_000:
            raise UsageError(f"{days} is not a number of days: give one from 0 up")
        state, freed = self._places.state, dict[str, int]()
        before = self._clock.now() - timedelta(days=days)
        for goal in self._reader.files.scan(archived=True)[0]:
            folder = state.goal(goal.id)
            if (
                isinstance(goal.state, Closed)
                and goal.updated_at <= before
                and folder.gate.exists()
            ):
                freed[goal.id] = self._gate(goal).prune()
                folder.events.unlink(missing_ok=True)
                if (dossier := self._reader.dossier(goal)) and dossier.worktree:
                    worktrees.remove(self._places.workspace, dossier.worktree)
        for folder in (*state.path.glob("audits/*"), *state.path.glob("outputs/*")):
            old = folder.stat().st_mtime <= before.timestamp() - 86_400  # never one in use today
            if old and not interrupted_in(folder):
                remove_tree(folder)
        return freed

    def _workspace(self, goal: Goal) -> Path:
        dossier = self._reader.dossier(goal)
        return (
            dossier.worktree.workspace if dossier and dossier.worktree else self._places.workspace
        )

    def _gate(self, goal: Goal) -> Gate:
        """One that runs nothing, so its level does not matter."""
        places, dossier = self._places, self._reader.dossier(goal)
        policy = Policy(level="process", workspace=self._workspace(goal), outputs=places.state.path)
        spec = (dossier.terms if dossier else goal.terms).spec
        folder = places.state.goal(goal.id).gate
        return Gate(policy, folder, spec, 0, (places.goals_dir, places.state.root))

    def _span(self, goal: Goal, gate: Gate) -> tuple[str, str] | None:
        """From the approved tree to the one that completed the goal, or else to the present."""
        dossier, checkpoints = self._reader.dossier(goal), gate.checkpoints()
        if dossier is None or not checkpoints:
            return None
        start = dossier.baseline.tree if dossier.baseline else checkpoints[0].tree
        if goal.state.status == "complete" and dossier.completed:
            return start, dossier.verdicts[-1].examination.tree
        return (start, gate.tree(Cancel())) if self._workspace(goal).is_dir() else None


def _no_checkpoints(goal: Goal) -> UsageError:
    return UsageError(f"goal {goal.id} has no checkpoints: it has not run here, or was pruned")
