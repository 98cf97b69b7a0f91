"""Variants x seeds -> a table, and the resumable steps that such work is made of."""
