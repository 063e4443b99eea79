"""File formats: text encodings, JSON records, tables and their columns."""
