"""What to change in a job, at which line, and what that will gain. Each file here finds the fixes of one subject."""
