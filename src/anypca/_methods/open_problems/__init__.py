"""Our own formulations of the review's open problems."""
