"""Bytes to events, incrementally. One file a message family. No I/O."""
