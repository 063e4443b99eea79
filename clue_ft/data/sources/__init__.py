"""Finding a task's files on disk, and downloading them."""
