"""The parts of an export's predict.py: a backend, the model, one kind of answer, and the command line.

`export/bundle.py` joins them into one file, with a copy of what they import from clue_ft, which may need only NumPy.
"""
