"""Measurements behind docs/speed.md. Run them from the checkout, as `python -m benchmarks.NAME`."""
