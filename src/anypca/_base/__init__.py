"""What the estimators share: base classes, parameters and the registry."""
