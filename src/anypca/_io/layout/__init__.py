"""Where a table lies in its file: separator, header, footer, and which way round it is."""
