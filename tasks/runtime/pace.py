"""Says now and then how far a long step has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from cdm_engine.estimation.optimiser import Progress

EVERY = 10.0  # seconds between messages; by judgement, so that a quick step says nothing


class Pace:
    def __init__(self, say: Callable[[str], object], clock: Callable[[], float] = monotonic) -> None:
        self.say, self.clock, self.iterations = say, clock, 0
        self.began = self.said = self.lap_began = clock()

    def tick(self, progress: Progress | None = None) -> None:
        """Counts one iteration.

        The time left is estimated only if the number of iterations is planned, as a chain's is.
        """
        self.iterations, now = self.iterations + 1, self.clock()
        if progress and progress.steps == 1:
            self.lap_began = now
        if now - self.said < EVERY:
            return
        self.said = now
        if progress and progress.planned and 1 < progress.steps < progress.planned:
            left = (now - self.lap_began) * (progress.planned - progress.steps) / (progress.steps - 1)
            self.say(f"{progress.steps:,} of {progress.planned:,} iterations, about {left:,.0f} s to go")
        else:
            self.say(f"{self.iterations:,} iterations in {now - self.began:,.0f} s")


current_pace = ContextVar[Pace | None]("pace", default=None)  # of the step that this thread is doing


@contextmanager
def pacing(say: Callable[[str], object]) -> Iterator[None]:
    earlier = current_pace.set(Pace(say))
    try:
        yield
    finally:
        current_pace.reset(earlier)
