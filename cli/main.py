"""The process: what it does with signals, logs and errors, whichever command runs."""

import faulthandler
import gc
import os
import signal
import sys

from .console.signals import on_stop_signal
from .exits import FAILED, INTERRUPTED, USAGE


def main() -> None:
    on_stop_signal(lambda: os._exit(INTERRUPTED))  # first, since imports take a while
    faulthandler.register(signal.SIGUSR1, file=2)
    gc.set_threshold(50_000, 20)  # as usually set, a tenth of the start goes on collecting nothing

    from .console.streams import harden_streams

    harden_streams()
    code = dispatch(sys.argv[1:])
    on_stop_signal(lambda: os._exit(code))
    gc.freeze()  # or the exit walks all that was imported
    sys.exit(code)


def dispatch(arguments: list[str]) -> int:
    import typer

    from .app import execute

    try:
        code = execute(arguments)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return _explain(error)
    return code


def _explain(error: Exception) -> int:
    from ..actors import UsageError
    from .console.streams import complain

    if isinstance(error, UsageError):
        complain(str(error))
        return USAGE
    if sys.flags.dev_mode:
        raise error
    complain(
        f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where it came from)"
    )
    return FAILED
