"""Resumable steps, their fingerprints and their processes."""
