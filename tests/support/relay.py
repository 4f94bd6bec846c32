"""Runs commands in guests for a test on the host; see guests.sh.

Usage: relay.py [--listen]

Guest 1 reads requests from its standard input and prints the replies. The others listen, in the
background, for the requests that it passes on over TCP. Each request and reply is a line:

    ID GUEST SCRIPT     runs the script, which is in base64, and replies "ID STATUS OUTPUT"
    ID cancel           kills the scripts that are still running, and replies when they have gone
    ID quit
"""

import base64
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

PORT = 7000


class Local:
    def __init__(self, script: str) -> None:
        self.output = tempfile.TemporaryFile(dir="/run")
        self.process = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", base64.b64decode(script)], cwd="/run",
            stdin=subprocess.DEVNULL, stdout=self.output, stderr=self.output,
            start_new_session=True)

    def cancel(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)

    def result(self) -> str:
        status = self.process.wait()
        with self.output:
            self.output.seek(0)
            text = base64.b64encode(self.output.read()).decode()
        return f"{status if status >= 0 else 128 - status} {text}"


def connect(address: str) -> socket.socket:
    while True:
        try:
            return socket.create_connection((address, PORT))
        except OSError:  # the guest is still starting; the test has a time limit
            time.sleep(0.5)


class Remote:
    """A connection for each script, so that guest 1's interface may come and go between them."""

    def __init__(self, guest: str, script: str) -> None:
        self.connection = connect(f"192.0.2.{guest}")
        self.connection.sendall(f"{script}\n".encode())

    def cancel(self) -> None:
        self.connection.shutdown(socket.SHUT_WR)

    def result(self) -> str:
        with self.connection, self.connection.makefile() as replies:
            return replies.readline().strip()


def cancel(job: Local | Remote) -> None:
    try:
        job.cancel()
    except OSError:  # it has just ended
        pass


def serve_connection(connection: socket.socket) -> None:
    with connection, connection.makefile() as requests:
        job = Local(requests.readline())
        answer = threading.Thread(target=lambda: connection.sendall(f"{job.result()}\n".encode()))
        answer.start()
        requests.read()
        cancel(job)
        answer.join()


def listen() -> None:
    server = socket.create_server(("", PORT))
    if os.fork():
        return
    while True:
        threading.Thread(target=serve_connection, args=(server.accept()[0],)).start()


def relay() -> None:
    printing = threading.Lock()
    running: list[tuple[Local | Remote, threading.Thread]] = []

    def await_result(number: str, job: Local | Remote) -> None:
        result = job.result()
        with printing:
            print(number, result, flush=True)

    for line in sys.stdin:
        number, guest, *script = line.split()
        if guest == "quit":
            break
        if guest == "cancel":
            while running:
                job, thread = running.pop()
                cancel(job)
                thread.join()
            print(number, 0, flush=True)
            continue
        job = Local(*script) if guest == "1" else Remote(guest, *script)
        thread = threading.Thread(target=await_result, args=(number, job), daemon=True)
        thread.start()
        running.append((job, thread))


if os.environ["RNICEMU_GUEST"] != "1" or "--listen" in sys.argv:
    listen()
else:
    relay()
