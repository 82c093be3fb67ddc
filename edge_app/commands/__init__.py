"""The station's subcommands. Each imports its heavy parts only when it is called."""
