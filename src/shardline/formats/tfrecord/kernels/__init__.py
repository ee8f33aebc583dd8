"""The loops over bytes, compiled by numba on first use and cached on disk.

They know NumPy arrays and the wire format, and nothing of Arrow. They do not check bounds, so each
states what it needs of its caller. Byte order is little-endian, as on every CPU that numba targets.
"""
