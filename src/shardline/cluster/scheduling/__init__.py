"""Which units go to which workers, on a cluster whose size may change."""
