"""The three models, and how each scores a batch."""
