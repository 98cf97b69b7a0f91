"""All that touches OpenNMT-py. A port to another toolkit replaces this folder alone.

Python's start-up runs this file for the hook's sake, so it imports nothing else.
"""

from onmt_npmi.host import hook  # noqa: F401  (for an install that has no `.pth` file)
