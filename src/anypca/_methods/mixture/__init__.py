"""Methods whose rows are a mixture of clusters or topics."""
