"""Every choice that "auto" or the data's size makes in a fit of the link model, with its reason.

`families` and `columns` settle what the data are taken to be, from `column_values` and
`count_evidence`. `plan` and `sampling` choose the prior and the solver, by the thresholds in
`sizes`. Buffers and threads, which change no result, are sized where they are used.
"""
