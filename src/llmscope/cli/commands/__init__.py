"""Each module has a `command`, whose docstring is its help, or a list of `SUBCOMMANDS`."""
