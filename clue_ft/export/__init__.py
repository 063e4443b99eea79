"""Handing a model over: a folder that works without clue_ft, and has been checked against its run."""
