"""Why torch's compile caches missed."""
