"""Comparing finished runs: summaries, tables, error analysis and the HTML page."""
