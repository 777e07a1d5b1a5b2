"""From the user's input to checked blocks of cells, each with its family."""
