"""`check_head` and `check_method`: holding a head or a method to the library's promises, on a tiny model."""
