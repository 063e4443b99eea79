"""Plug-ins: finding a user's code, importing it as it is now, and hashing it for a run's name."""
