"""The sweep: the loss of a low-rank link, and its derivatives' products with thin matrices."""
