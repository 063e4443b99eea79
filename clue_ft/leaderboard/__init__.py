"""Submission files and zips: writing, reading and checking them."""
