"""The ``anypca`` command, one module per subcommand."""
