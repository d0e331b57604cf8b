class InputError(Exception):
    """Input that cannot be read. The message is the one line that the user sees."""
