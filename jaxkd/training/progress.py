"""Progress with the time left: a bar in a terminal, and plain lines in a log file."""

import logging
import time

from tqdm import tqdm

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 15


class Progress:
    def __init__(self, title: str, done: int, steps: int) -> None:
        self.title, self.steps = title, steps
        self.bar = tqdm(desc=title, initial=done, total=steps, unit="step", leave=False, disable=None)
        self.first: tuple[int, float] | None = None  # the first step is mostly compilation, and is not timed
        self.said = 0.0

    def show(self, done: int, values: dict[str, float]) -> None:
        text = "".join(f"{name} {values[name]:.3f}, " for name in ("loss", "accuracy") if name in values)
        now = time.monotonic()
        if not self.bar.disable:
            self.bar.set_postfix_str(text.rstrip(", "), refresh=False)
            self.bar.update(done - self.bar.n)
        elif not self.first:
            self.first = done, now
        elif now - self.said > _SECONDS_BETWEEN_LINES or done == self.steps:
            self.said, each = now, (now - self.first[1]) / (done - self.first[0])
            left = tqdm.format_interval(each * (self.steps - done))
            log.info("%s: step %d/%d, %s%.2f s/step, ETA %s", self.title, done, self.steps, text, each, left)

    def close(self) -> None:
        self.bar.close()
