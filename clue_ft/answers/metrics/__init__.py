"""Built-in metrics, one a module. Each is on a scale of 100, and higher is better."""
