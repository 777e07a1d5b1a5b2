"""Methods that integrate the scores out."""
