"""Source-aware token weighting (NPMI) for OpenNMT-py."""

import sys

from onmt_npmi.moved import OldPaths

sys.meta_path.insert(0, OldPaths())
