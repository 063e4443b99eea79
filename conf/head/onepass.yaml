# python -m clue_ft task=c3 head=onepass
# Multiple choice that encodes the passage once for all its options.
name: onepass
