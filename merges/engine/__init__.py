"""Merges sharded BLAST results."""
