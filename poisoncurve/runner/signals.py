"""Ctrl-C, SIGTERM and SIGHUP while a run is sending: each stops it between two replies, so that none is lost."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO, cast

_PYTHONS_OWN = (signal.SIG_DFL, signal.default_int_handler)
_NOTICE_SECONDS = 2


class Stop:
    """A request to stop. `check` turns it into KeyboardInterrupt at a safe point.

    If no safe point comes within `patience` seconds, or on a second Ctrl-C, it is raised wherever the run is.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._asked = False
        self._overdue = False
        self._raised = False
        self._timers: list[threading.Timer] = []

    def check(self) -> None:
        if self._asked and not self._raised:
            self._interrupt()

    def on_signal(self, number: int, _frame: object) -> None:
        # SIGTERM and SIGHUP often come twice, so only a person's second Ctrl-C drops the calls that are out.
        if self._overdue or (self._asked and number == signal.SIGINT):
            self._interrupt()
        if self._asked:
            return
        self._asked = True
        if not hasattr(signal, "pthread_kill"):  # Windows cannot wake the main thread later
            self._interrupt()
        self._timers = [
            threading.Timer(self._patience, self._insist, [number]),
            threading.Timer(_NOTICE_SECONDS, _explain_the_wait),
        ]
        for timer in self._timers:
            timer.start()

    def cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()
        for timer in self._timers:
            if timer.is_alive():
                timer.join()

    def _insist(self, number: int) -> None:
        self._overdue = True
        signal.pthread_kill(cast(int, threading.main_thread().ident), number)

    def _interrupt(self) -> None:
        self._raised = True
        self.cancel_timers()
        self._overdue = False
        raise KeyboardInterrupt


def _explain_the_wait() -> None:
    print("Waiting for the calls that are out, to store them. Ctrl-C drops them.", file=sys.stderr)


@contextmanager
def stopping_on_signals(patience: float) -> Iterator[Stop]:
    """Gives the `Stop` that the signals ask for. A signal that is ignored (nohup) or has a handler is left alone."""
    stop = Stop(patience)
    if threading.current_thread() is not threading.main_thread():  # no other thread can have handlers
        yield stop
        return
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    replaced = {number: signal.getsignal(number) for number in numbers if signal.getsignal(number) in _PYTHONS_OWN}
    with redirect_stderr(cast(TextIO, _Forgiving(sys.stderr))):
        try:
            for number in replaced:
                signal.signal(number, stop.on_signal)
            yield stop
            stop.check()
        finally:
            try:
                stop.cancel_timers()
            finally:
                for number, handler in replaced.items():
                    signal.signal(number, handler)


class _Forgiving:
    """A stream that drops what it cannot write. A closed terminal must not keep replies from being stored."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
