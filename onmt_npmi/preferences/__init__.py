"""Stepwise direct preference optimisation: `onmt-npmi prefer`."""
