"""Arrays on a GPU. Only `choice` may be imported without PyTorch."""
