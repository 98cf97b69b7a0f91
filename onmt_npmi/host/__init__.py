"""Everything that touches OpenNMT-py. No other folder imports `onmt`."""
