from clue_ft.launch.command import show_config  # noqa: F401 (tests/test_docs.py imports it from here)
