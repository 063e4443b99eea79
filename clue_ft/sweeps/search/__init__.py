"""`tune`: what to train next, with what budget, and which runs make the result."""
