"""Keeps editor entries that were written for the Python server working."""
