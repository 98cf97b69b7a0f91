"""SIGTERM and Ctrl-C ask the run to save and stop."""

import signal
import threading
from typing import Any


class StopRequest:
    """While entered, holds the number of the signal received. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal = 0
        self._interrupted = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                stop: signal.signal(stop, self._note) for stop in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for stop, handler in self._previous.items():
            signal.signal(stop, handler)

    def _note(self, number: int, _: object) -> None:
        if number == signal.SIGINT and self._interrupted:
            raise KeyboardInterrupt
        self._interrupted |= number == signal.SIGINT
        self.signal = self.signal or number
