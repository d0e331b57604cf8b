"""The subjects that subjects.py lists, and the files that help them. parsers/records/ reads what they write."""
