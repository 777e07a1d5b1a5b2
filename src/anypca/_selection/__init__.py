"""Choosing a method, a rank or a penalty by what it predicts in held-out rows."""
