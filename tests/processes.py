from contextlib import suppress

import psutil


def family_of(process):
    """The process, and all that descend from it."""
    head = psutil.Process(process.pid)
    return [head, *head.children(recursive=True)]


def addresses_of(processes):
    """Every address that one of their sockets is bound or connected to."""
    sockets = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
    assert sockets
    return {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_named(process, start):
    with suppress(psutil.NoSuchProcess):
        return process.name().startswith(start)
    return False
