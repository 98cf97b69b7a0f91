"""The training log. It has OpenNMT-py's name, so our lines reach its console and its `log_file`."""

import logging

logger = logging.getLogger("onmt")
