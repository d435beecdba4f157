"""One BLAS thread while a check runs.

The jobs already fill the cores, and BLAS threads that compete with them slow small dense solves
tenfold. The limit is the whole process's, so the last check to finish lifts it.
"""

import contextlib
import threading
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _limits.enter_context(threadpool_limits(1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limits.close()
