"""The config schema, the shipped YAML files, and parsing and validating overrides."""
