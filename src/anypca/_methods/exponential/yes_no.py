"""The methods that take yes/no answers only."""

from anypca._methods.exponential.free_scores import FreeScores


class YesNo(FreeScores):
    _accepts = "yes/no answers, or which words a text has; sparse input, gaps"
    _other_data = " (ExponentialPCA and SparseExponentialPCA take other data)"
