"""Sparse loadings: any smooth objective under any penalty, by one descent."""
