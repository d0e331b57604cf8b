"""A file can hold several runs, since nohup, LSF and many loggers append. Only the last is kept."""
