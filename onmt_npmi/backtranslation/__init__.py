"""CUBBITT's recipe: block back-translation, iterated, with the best average of checkpoints."""
