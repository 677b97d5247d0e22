"""An ssh server on loopback that stands in for a host with a Docker engine."""

import contextlib
import select
import socket
import threading

import paramiko


class DockerHost(paramiko.ServerInterface):
    """Admits one key, and does what `docker system dial-stdio` does."""

    def __init__(self, key, engine_socket):
        self.key, self.engine_socket = key, engine_socket

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key == self.key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        threading.Thread(target=self.relay, args=[channel], daemon=True).start()
        return command == b"docker system dial-stdio"

    def relay(self, channel):
        with contextlib.suppress(OSError, EOFError), channel, socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.engine_socket)
            while True:
                source = select.select([channel, engine], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (engine if source is channel else channel).sendall(data)


@contextlib.contextmanager
def ssh_in_front_of(docker_host, home):
    """Yield an ssh:// address for one connection, with the key and known host that it takes put in `home`."""
    key, transports = paramiko.ECDSAKey.generate(), []

    def serve():
        transports.append(paramiko.Transport(server.accept()[0]))
        transports[0].add_server_key(key)
        transports[0].start_server(server=DockerHost(key, docker_host.removeprefix("unix://")))

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        (home / ".ssh").mkdir()
        key.write_private_key_file(str(home / ".ssh/id_ecdsa"))
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}\n")
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"ssh://me@127.0.0.1:{port}"
        finally:
            for transport in transports:
                transport.close()
