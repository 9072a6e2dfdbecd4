"""The subcommands of `calc`, by topic, and how they read numbers."""
