"""A project's Runtime in this process, which starts faster than the command does."""

from contextlib import ExitStack

from pigoal.actors import GoalSpec, Runtime, events
from support.model_server import Call

CHECK = "grep -qx 42 answer.txt"
SPEC = GoalSpec("Make the answer 42.", checks=[CHECK])


def put(path, content):
    return Call("write", path=path, content=content)


def solve():
    return put("answer.txt", "42\n")


class Driver:
    """Each method starts a new Runtime, as a new command would. `heard` has all their events."""

    def __init__(self, project):
        self.heard = []
        self._project = project
        self._runtimes = ExitStack()

    def start(self, **settings):
        runtime = self._runtimes.enter_context(Runtime.start(self._project.workspace, **settings))
        runtime.subscribe(self.heard.append)
        return runtime

    def run(self, spec=SPEC, **settings):
        return self.finish(self.start(**settings).submit(spec))

    def resume(self, **settings):
        return self.finish(self.start(**settings).resume())

    def finish(self, future):
        """The result, once every event has been delivered."""
        try:
            return future.get(timeout=120)
        finally:
            self.close()

    def close(self):
        self._runtimes.close()

    @property
    def notices(self):
        return "\n".join(event.text for event in self.heard if isinstance(event, events.Notice))
