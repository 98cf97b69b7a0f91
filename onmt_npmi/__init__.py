"""Source-aware token weighting (NPMI) for OpenNMT-py."""
