"""Finds the jobs to list: saved runs, torch processes that were launched otherwise, and logs on disk."""
