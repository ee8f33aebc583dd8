"""Columns that come from where a file lies: its folders, its row of metadata, and its path.

Discovery gives each file its `Place`, and `columns` adds that to what the file's reader gives.
"""
