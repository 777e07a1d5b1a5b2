"""Writing files safely, and the format of a model file."""
