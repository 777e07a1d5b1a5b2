"""Methods that factorise the links of an exponential family."""
