"""Bytes to events, incrementally. families.py lists the kinds of message. No I/O."""
