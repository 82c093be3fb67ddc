"""The workstation's subcommands. Each imports its heavy parts only when it is called."""
