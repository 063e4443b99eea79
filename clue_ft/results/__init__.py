"""Run folders: their names and files, and reading finished runs back."""
