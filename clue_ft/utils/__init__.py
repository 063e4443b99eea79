"""Helpers that know nothing of CLUE: errors, atomic files, the console, and loading a user's code."""
