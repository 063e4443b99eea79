"""The trainer and what it stands on. Nothing here knows a task, a head or a method by name."""
