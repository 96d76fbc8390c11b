"""Train, evaluate, report: what the recipes and the command line share."""
