"""Score a parallel corpus with a trained checkpoint; filter it, report on it, and rerank translations."""
