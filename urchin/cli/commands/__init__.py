"""A module here is a command: its `main` gives the options and the help. A package is a group of commands."""
