"""Merges formats 6, 7, 10 and 20, in two passes over each batch of queries.

The first pass validates every row, and stores the address and rank key of each subject's rows on disk. The
second pass ranks a window of queries at a time and copies the retained rows. Rows never become Python
objects.

A subject run is a sequence of adjacent rows with the same query and subject. A query run is a sequence of
adjacent subject runs with the same query. An inversion is a subject that ranks above its predecessor.
"""
