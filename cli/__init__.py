"""Arguments, and the reports."""
