"""Ways to train better, each behind one key. docs/methods.md has their definitions and what they gave."""
