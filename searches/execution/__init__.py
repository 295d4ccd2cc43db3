"""Runs a search on the portal's workers."""
