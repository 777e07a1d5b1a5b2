"""Reading users' files and streams, and writing results."""
