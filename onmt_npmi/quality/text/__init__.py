"""The signals of a pair that a corpus's own text gives, with no trained model. All is NumPy, on many pairs at once."""
