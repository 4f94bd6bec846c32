"""Carries datagrams between a UDP socket and standard input and output.

Usage: udp_pipe.py LOCAL PEER

Two of these are a wire between a guest, which has no network to its host, and that host.
"""

import socket
import sys
import threading

VXLAN_PORT = 4789


def pass_input() -> None:
    while length := sys.stdin.buffer.read(2):
        wire.sendto(sys.stdin.buffer.read(int.from_bytes(length, "big")), (peer, VXLAN_PORT))


def pass_output() -> None:
    while True:
        datagram = wire.recv(65535)
        output.write(len(datagram).to_bytes(2, "big") + datagram)
        output.flush()


local, peer = sys.argv[1:]
output = open(sys.stdout.fileno(), "wb", closefd=False)
wire = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
wire.bind((local, VXLAN_PORT))
threading.Thread(target=pass_output, daemon=True).start()
pass_input()
