"""Where the time of a launched job goes, and what causes the part that is lost."""
