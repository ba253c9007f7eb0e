"""Runs several workers on one listening socket, and replaces any that dies."""

import logging
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from bitrec.model.runtime.errors import UserError
from bitrec.service import logs
from bitrec.service.settings import Settings

log = logging.getLogger(__name__)

_RESTART_PAUSE = 0.5
_EXIT_SECONDS = 25


def run(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Raises KeyboardInterrupt when asked to stop, after the workers have finished."""
    context = multiprocessing.get_context("spawn")
    workers: list[BaseProcess] = []

    def start(report: Connection | None) -> None:
        process = context.Process(target=_work, args=(settings, listener, report))
        process.start()
        workers.append(process)

    try:
        pipes = [context.Pipe(duplex=False) for _ in range(settings.workers)]
        for _, report in pipes:
            with report:
                start(report)
        for outcome, _ in pipes:
            _await_start(outcome)
        on_ready()
        while True:
            wait([process.sentinel for process in workers])
            for dead in [process for process in workers if not process.is_alive()]:
                log.error("worker died", extra={"worker": dead.pid, "code": dead.exitcode})
                workers.remove(dead)
                mark_process_dead(dead.pid)  # type: ignore[no-untyped-call]
                time.sleep(_RESTART_PAUSE)
                start(None)
    finally:
        listener.close()
        _stop(workers)


def _await_start(outcome: Connection) -> None:
    try:
        error = outcome.recv()
    except EOFError:
        error = "a worker died while it started; if nothing is logged, it ran out of memory"
    if error:
        raise UserError(error)


def _stop(workers: list[BaseProcess]) -> None:
    for process in workers:
        process.terminate()
    deadline = time.monotonic() + _EXIT_SECONDS
    for process in workers:
        process.join(deadline - time.monotonic())
        process.kill()


def _work(settings: Settings, listener: socket.socket, report: Connection | None) -> None:
    """A worker's process. The first ones report how their start went; replacements only log."""
    logs.configure(settings.log_level, settings.secrets)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback for a Ctrl-C during the imports
    from bitrec.service import worker  # kept out of the supervisor's memory

    def tell(error: str | None = None) -> None:
        if report:
            with suppress(BrokenPipeError):
                report.send(error)
        elif error:
            log.error("worker cannot start", extra={"error": error})

    try:
        # A replacement takes no connection until it is warm: the others can answer them.
        worker.run(settings, listener, tell, early=report is not None)
    except (UserError, OSError) as error:
        tell(str(error))
