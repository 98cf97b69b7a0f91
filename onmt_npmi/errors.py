"""Errors that a user can mend, and how commands show them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A fault in the input or the set-up. Its message names the cause, and needs no traceback."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Turn a `UserError`, or a failed file operation, into one line and exit status 1."""
    try:
        yield
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
