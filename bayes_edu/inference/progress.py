"""Progress bars: one for a whole fit, however many runs and rounds it takes, and one for refits."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn, track


class FitProgress:
    """Counts sweeps. A run that has yet to start is expected to be as long as the present one."""

    def __init__(self, bar: Progress) -> None:
        self._bar, self._task = bar, bar.add_task("Starting", total=None)
        self._made = self._before_run = self._runs_after = 0
        self._run = ""

    def start_run(self, name: str, runs_after: int) -> None:
        """Begin one of a fit's several runs."""
        self._run, self._runs_after, self._before_run = f"{name}: ", runs_after, self._made

    def plan(self, sweeps: int, stage: str) -> None:
        """Say what the run is doing, and how many more sweeps it needs as far as is known."""
        end = self._made + sweeps
        total = end + self._runs_after * (end - self._before_run)
        self._bar.update(self._task, total=total, description=self._run + stage)

    def extend(self, sweeps: int, each: int) -> None:
        """Plan a longer round. A log file, in which no bar moves, gets a line."""
        stage = f"More sweeps needed, {each} for each draw"
        self.plan(sweeps, stage)
        console, seconds = self._bar.console, self._bar.tasks[0].time_remaining
        if not (self._bar.disable or console.is_terminal or console.is_jupyter):
            console.out(f"{self._run}{stage}: about {seconds or 1:,.0f} s.", highlight=False)

    def advance(self, sweeps: int) -> None:
        """Count sweeps that every chain has made."""
        self._made += sweeps
        self._bar.advance(self._task, sweeps)


_SHOWN: ContextVar[FitProgress] = ContextVar("the bar that is on the screen")


@contextmanager
def fit_progress(show: bool) -> Iterator[FitProgress]:
    """Yield the bar of the fit that is under way, or else a new one."""
    if show and (shown := _SHOWN.get(None)):
        yield shown
        return
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not show,
    )
    progress = FitProgress(bar)
    if not show:
        yield progress
        return
    token = _SHOWN.set(progress)
    try:
        with bar:
            yield progress
    finally:
        _SHOWN.reset(token)


def counted[T](items: Iterable[T], description: str, count: int) -> Iterable[T]:
    """Show a bar that advances with each item."""
    return track(items, description, count, console=Console(stderr=True), transient=True)
