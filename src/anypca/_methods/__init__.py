"""The estimators: base classes, then a folder per group and a file per method."""
