"""Error analysis from saved scores: one set of parts for `analyze`, `Run.analyze` and the HTML page."""
