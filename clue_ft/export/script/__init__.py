"""The parts of an export's predict.py: a backend, the model, one kind of answer, and the command line.

They are joined into one file, without their relative imports. So none of them may import anything else of clue_ft.
"""
