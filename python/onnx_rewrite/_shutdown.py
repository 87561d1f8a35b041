"""Python's exit ends daemon threads where they stand, which inside the library would abort."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_exiting = threading.Event()
_calls: set[threading.Event] = set()


def stop_if_exiting() -> None:
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


@contextmanager
def delaying_exit() -> Iterator[None]:
    done = threading.Event()
    _calls.add(done)
    try:
        stop_if_exiting()
        yield
    finally:
        _calls.discard(done)
        done.set()


@atexit.register
def _wait_for_calls() -> None:
    _exiting.set()
    for done in list(_calls):
        done.wait()


os.register_at_fork(after_in_child=_calls.clear)
