"""One module for each format. Tables go on to `table.py`, as rows of cells or as a `Grid`."""
