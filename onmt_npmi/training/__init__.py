"""The training run: one step, the loop around it, validation and saving."""
