"""A progress bar in PyMC's manner, on standard error."""

import time

from rich import progress
from rich.console import Console
from rich.theme import Theme

_REFRESH_SECONDS = 0.1
_THEME = Theme({"bar.complete": "#1764f4", "bar.finished": "#1764f4"})


class ProgressBar:
    """Shows the current stage, the transitions so far and the elapsed time."""

    def __init__(self, visible: bool) -> None:
        # Redrawn by hand: a refresh thread would be alive while workers are forked.
        self._display = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TextColumn("{task.fields[spent]:,} transitions"),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True, theme=_THEME),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._display.add_task("Checking mixing", spent=0)
        self._visible = visible
        self._drawn = time.monotonic()

    def show(self, stage: str, done: float, spent: int) -> None:
        """``done`` is the share of the stage's jobs that are complete."""
        if self._visible and time.monotonic() - self._drawn > _REFRESH_SECONDS:
            self._display.start()
            self._display.update(
                self._task, description=stage, completed=99 * done, spent=spent, refresh=True
            )
            self._drawn = time.monotonic()

    def close(self, spent: int) -> None:
        if self._visible:
            self._display.start()
            self._display.update(
                self._task, description="Checked mixing", completed=100, spent=spent
            )
            self._display.stop()
