"""The script behind a sandbox's own processes: `python -I -S boot.py ROLE ARGUMENTS`.

Those flags keep out the current folder, PYTHONPATH and .pth files, any of which can lead into
the workspace.

`keep` starts the worker and stays outside the sandbox as its keeper. Being a process, it
outlives the thread that started it, which bubblewrap's --die-with-parent would otherwise follow.
It inherits the orphans of a worker that dies, and turns to `sweep` if the runtime does.
"""

import os
import sys

# The keeper waits as a shell, in a fraction of Python's memory. A line on stdin dismisses it, and
# in waiting for a subshell it then collects its dead children.
_WAIT = 'if read -r line; then (:); :; else exec "$@"; fi'
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _keep(libraries: str, scratch: str, channel: str, *command: str) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    for folder in (scratch, f"{scratch}/tmp"):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    os.close(os.open(f"{scratch}/empty", os.O_CREAT, 0o400))
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (0, 1)]
    os.posix_spawn(command[0], command, os.environ, file_actions=quiet)
    os.close(int(channel))
    os.dup2(2, 1)  # the end of stdout tells the runtime that the worker exists, and can be killed
    sweep = [sys.executable, "-I", "-S", __file__, "sweep", libraries, scratch]
    os.execv("/bin/sh", ["sh", "-c", _WAIT, "keeper", *sweep])


def _load(module: str, libraries: str) -> None:
    sys.path.extend(libraries.split(os.pathsep))
    for name, folders in (("pigoal", []), ("pigoal.sandbox", [os.path.dirname(__file__)])):
        sys.modules[name] = type(sys)(name)
        sys.modules[name].__path__ = folders
    # msgspec does without it, and it would be a quarter of the worker's start.
    sys.modules["typing_extensions"] = None  # pyright: ignore[reportArgumentType]
    __import__(module)


def _main(role: str, libraries: str, *arguments: str) -> None:
    if role == "keep":
        _keep(libraries, *arguments)
    if role == "work":
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        _prctl(_PR_SET_DUMPABLE, 0)  # commands can neither trace it nor take its descriptors
    module = "pigoal.sandbox.worker" if role == "work" else "pigoal.sandbox.cleanup"
    _load(module, libraries)
    sys.modules[module].main(*arguments)


if __name__ == "__main__":
    _main(*sys.argv[1:])
