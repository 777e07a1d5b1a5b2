"""All that the command and its reports know of datasets and estimators beyond their public names.

ruff's SLF001 keeps `_cli` and `_report` from any other private attribute.
"""
