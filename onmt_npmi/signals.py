"""How a run's processes stop. SIGTERM and Ctrl-C ask them to save first."""

import multiprocessing
import os
import signal
import threading
from typing import Any


def exit_with_parent() -> None:
    """A child that outlived a killed parent would hold the run's lock against its restart."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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
