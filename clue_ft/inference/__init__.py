"""Predicting with a finished run."""
