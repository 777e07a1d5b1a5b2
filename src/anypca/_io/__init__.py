"""Reading users' files, one format per module, and writing results."""
