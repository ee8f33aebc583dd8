"""The loops over bytes, compiled by numba on first use and cached on disk.

They know NumPy arrays and the wire format, and nothing of Arrow. They do not check bounds, so each
states what it needs of its caller. They assume a little-endian CPU.

numba renews a cached kernel only when its own file changes. So a change to `machine` or to the
constants of `framing` must come with an edit to each file that imports them.
"""
