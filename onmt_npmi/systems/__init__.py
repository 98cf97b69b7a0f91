"""From a config to a scored system, and from several to a table. Experiments and back-translation share this."""
