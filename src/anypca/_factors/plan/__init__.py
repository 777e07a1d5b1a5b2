"""Every choice that "auto" or the data's size makes in a fit of the link model, with its reason.

`columns` settles the families and the size factor, `plan` the prior and the solver, and `sizes`
holds the thresholds. No other module compares a size in a way that can change a result.
"""
