"""Starting a job: its first stages, its processes and its GPUs."""
