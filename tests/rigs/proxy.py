"""A small reverse proxy on loopback, which behaves as nginx does by default: it replaces the Host header."""

import contextlib
import socket
import socketserver
import threading


def _pipe(read, target):
    with contextlib.suppress(OSError, ValueError):
        while chunk := read(1 << 16):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        proxy, lines = self.server, []
        while line := self.rfile.readline().decode("latin-1").rstrip():
            lines.append(line)
        if not lines:
            return
        method, path, version = lines[0].split()
        if not path.startswith(proxy.prefix):
            proxy.strays.append(path)
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        upgrades = any(line.lower().startswith("upgrade:") for line in lines)
        head = [
            f"{method} {path.removeprefix(proxy.prefix) or '/'} {version}",
            f"Host: 127.0.0.1:{proxy.target_port}",
            f"Connection: {'Upgrade' if upgrades else 'close'}",
            "X-Forwarded-For: 127.0.0.1",
            *(line for line in lines[1:] if not line.lower().startswith(("host:", "connection:"))),
        ]
        with socket.create_connection(("127.0.0.1", proxy.target_port)) as target:
            target.sendall("\r\n".join([*head, "", ""]).encode("latin-1"))
            threading.Thread(target=_pipe, args=(self.rfile.read1, target), daemon=True).start()
            _pipe(target.recv, self.connection)


class Proxy(socketserver.ThreadingTCPServer):
    """Serves `target_port` under a prefix. `strays` lists the requests that missed the prefix."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port, prefix):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target_port, self.prefix, self.strays = target_port, prefix, []
        self.url = f"http://localhost:{self.server_address[1]}{prefix}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
