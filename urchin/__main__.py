"""`python -m urchin` is the `urchin` command."""

from urchin.cli import main

main()
