"""Progress bars, on standard error so that results can be piped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True)


@contextmanager
def progress(title: str, total: int = 1, done: int = 0) -> Iterator[Callable[..., None]]:
    """Gives `advance(steps=1, note="")`. A bar of one step fills by itself."""
    columns = (TextColumn("{task.description:<22}"), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, TextColumn("{task.fields[note]}", markup=False), console=console) as bars:
        task = bars.add_task(title, total=total, completed=done, note="")
        yield lambda steps=1, note="": bars.update(task, advance=steps, note=note)
        if total == 1:
            bars.update(task, completed=1)
