"""One BLAS thread while a check runs.

The jobs already fill the cores, and BLAS threads that compete with them slow small dense solves
tenfold. The limit is the whole process's, so the last check to finish lifts it.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_users = 0
# Finding the libraries takes longer than a small check.
_controller = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limits.close()
