"""`clue-ft doctor`: checks that a machine trains rightly and fast, with random weights and no network."""
