"""Finding all that stands in the way of a landing, and then starting it."""

from concurrent.futures import Future
from contextlib import ExitStack

from msgspec.structs import replace

from ...sandbox.cancel import Cancel, CancelledError
from ...sandbox.sandbox import SandboxError
from ...storage.disk.durable import make_private_dir
from ...storage.errors import UsageError
from ...storage.git import branches
from ...storage.git.history import is_ancestor
from ...storage.git.repository import Repository
from ...storage.records import Goal
from ...storage.text import fenced, listed
from ..landing.approved_goal import ApprovedGoal
from ..landing.land import Lander
from ..landing.merge import find_goal_commit
from ..landing.merged_checks import MergedChecks
from ..pool.goal_start import hold_tree
from ..records import Landing
from ..services.services import Services
from ..verify.goal_checkpoints import GoalCheckpoints
from ..verify.own_output import own_output_files
from .preflight import Preflight
from .queries import Queries


def start_landing(
    services: Services,
    preflight: Preflight,
    complete: Goal,
    cancel: Cancel,
    *,
    pull_request: bool,
    body: str | None,
) -> Future[Landing]:
    repository = _repository(services)
    goal = approved_goal(services, preflight, complete)
    # Without the goal's id, so that the journal of its run still ends with its outcome.
    checks = MergedChecks(
        repository, lambda event: services.bus.publish(replace(event, goal_id=None)), cancel
    )
    lander, result = Lander(goal, _branch(repository), checks), Future[Landing]()
    held = ExitStack()
    if not (pull_request and goal.record.worktree):
        hold_tree(services.workspace, held)

    def land() -> None:
        try:
            with held:
                if pull_request:
                    landing = lander.open_pull_request(body or fenced(goal.message))
                else:
                    landing = lander.land()
            result.set_result(landing)
        except CancelledError:
            result.set_exception(UsageError(f"the landing of goal {goal.id} was interrupted"))
        except (OSError, SandboxError) as error:
            result.set_exception(UsageError(f"goal {goal.id} did not land: {error}"))
        except Exception as error:
            result.set_exception(error)

    services.threads.start("land", land)
    return result


def approved_goal(services: Services, preflight: Preflight, goal: Goal) -> ApprovedGoal:
    """Refuses a goal that no verdict has completed, or whose checks cannot be run any more."""
    status, record = goal.state.status, preflight.queries.record(goal)
    if status != "complete":
        cure = f"`pigoal resume {goal.id}` goes on with it"
        if preflight.queries.running(goal):
            cure = f"`pigoal watch {goal.id}` follows it to its end"
        elif status == "cancelled":
            cure = f"`pigoal diff {goal.id}` shows what it changed"
        raise UsageError(f"goal {goal.id} is {status}, and only a complete one lands: {cure}")
    by_hand = f"use `git merge {goal.branch}`" if goal.branch else "commit its changes by hand"
    if not (record and record.completed and record.baseline):
        raise UsageError(
            f"{services.state.root} has no verdict that completed goal {goal.id}: "
            f"pass the --state-dir that it ran with, or {by_hand}"
        )
    workspace = record.worktree.workspace if record.worktree else services.workspace
    folder, own = (
        services.state.goal(goal.id).checkpoints,
        (services.goals_dir, services.state.root),
    )
    checkpoints = GoalCheckpoints(
        workspace, folder, record.terms.spec, own, own_output=own_output_files()
    )
    if not checkpoints.all():
        raise UsageError(f"goal {goal.id} was pruned, so it cannot be checked again: {by_hand}")
    config = preflight.config_for_checks(goal, record)
    outputs = config.policy.outputs / f"land-{goal.id}"
    make_private_dir(outputs)
    config = replace(config, policy=replace(config.policy, outputs=outputs))
    return ApprovedGoal(goal.id, record, record.baseline, config, checkpoints)


def goal_to_land(services: Services, queries: Queries, goal_id: str | None) -> Goal:
    """With no id, the one that waits to be landed, or else the latest."""
    if goal_id is not None:
        return queries.find(goal_id)
    repository = _repository(services)
    head = repository.commit("HEAD")

    def waits(goal: Goal) -> bool:
        if goal.state.status != "complete":
            return False
        if goal.branch:
            tip = branches.tip(repository, goal.branch)
            if not (tip and head) or is_ancestor(repository, tip, head):
                return False
        return not find_goal_commit(repository, goal.id, head)

    goals = sorted(queries.files.scan(archived=True)[0], key=lambda goal: goal.updated_at)
    # Of those that ran in place only the last counts: the user may have committed the others.
    in_place = [goal for goal in goals if not goal.branch][-1:]
    waiting = [goal for goal in goals if (goal.branch or goal in in_place) and waits(goal)]
    if len(waiting) > 1:
        ids = listed([goal.id for goal in waiting], 4)
        raise UsageError(f"{ids} are complete and not landed: name the one to land")
    return waiting[0] if waiting else queries.latest(None)


def _repository(services: Services) -> Repository:
    repository = Repository.around(services.workspace)
    if repository is None or repository.ignores_folder():
        raise UsageError(f"{services.workspace} is in no git repository to land in: git init")
    return repository


def _branch(repository: Repository) -> str:
    if operation := branches.unfinished_operation(repository):
        raise UsageError(f"a git {operation} is under way: finish it or abort it, and land again")
    branch = branches.current_branch(repository)
    if branch is None:
        raise UsageError("git's HEAD is detached: finish any rebase, and switch to a branch")
    return branch
