"""The commands: `descant` with a file for each subcommand, and `descant-opt`."""
