"""From scores to answers, and from answers to metrics."""
