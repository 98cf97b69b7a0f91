"""Automatic metrics, with confidence intervals and paired significance."""
