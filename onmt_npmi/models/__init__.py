"""A loaded checkpoint: its settings, tokenizer and models."""
