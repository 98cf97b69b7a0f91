"""The one reader of lines and of test sets."""
