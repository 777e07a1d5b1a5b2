"""Models of the link whose loadings can take a penalty, and the one descent that they share."""
