"""One module for each command: its docstring is the help, with `add_arguments(parser)` and `run(args)`."""
