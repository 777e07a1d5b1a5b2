"""The ``anypca`` command, with a file for each subcommand.

Those files import NumPy and the library only within their functions, so that help comes at once.
"""
