"""Activity, operation counts, plots and reports."""
