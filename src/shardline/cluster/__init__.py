"""Ray: the connection, a job's fan-out, and what a node needs before it works."""
