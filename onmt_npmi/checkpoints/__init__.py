"""The checkpoint format, a run's folder, averaging and export."""
