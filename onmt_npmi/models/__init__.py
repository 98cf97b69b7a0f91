"""A loaded model: its config, its tokenizer and its networks."""
