"""Answer types: decoding scores, metrics, ensembling and submission formats. No torch."""
