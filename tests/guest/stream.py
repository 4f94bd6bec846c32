"""Sends a seeded stream over TCP, has it echoed, and compares it.

Usage: stream.py PORT [SERVER]
"""

import random
import socket
import sys

SIZE = 4 << 20


def read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read(SIZE)


port = int(sys.argv[1])
if len(sys.argv) == 2:
    server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    peer = server.accept()[0]
    peer.sendall(read_all(peer))
else:
    data = random.Random(1).randbytes(SIZE)
    peer = socket.create_connection((sys.argv[2], port))
    peer.sendall(data)
    if read_all(peer) != data:
        sys.exit("the stream came back changed")
