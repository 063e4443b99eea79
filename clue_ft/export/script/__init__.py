"""The parts of an export's predict.py: a backend, the model, one kind of answer, and the command line.

They are joined into one file, with `heads/prompting.py` for a language model. They may import nothing else of clue_ft.
"""
