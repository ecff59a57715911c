"""An HTTP proxy that only knows CONNECT, and only to the lab's API server."""

import contextlib
import select
import socket
import socketserver
import threading

from .cluster import API, API_PORT


class Passage(socketserver.StreamRequestHandler):
    """One client connection. While `frozen` it stays open, and passes nothing on."""

    frozen = False

    def handle(self):
        self.target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        with self.server.lab.lan.socket(API) as upstream, contextlib.suppress(OSError):
            upstream.connect((API, API_PORT))
            self.server.passages.append(self)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: upstream, upstream: self.connection}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                if not self.frozen:
                    other[ready].sendall(data)


class Tunnel(socketserver.ThreadingTCPServer):
    """A context manager. `passages` lists the connections so far, each with its `target`."""

    daemon_threads = True

    def __init__(self, lab):
        with lab.lan.inside():
            super().__init__((API, 0), Passage)
        self.lab, self.passages = lab, []
        self.url = f"http://{API}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for passage in self.passages:
            with contextlib.suppress(OSError):
                passage.connection.shutdown(socket.SHUT_RDWR)
