"""A board: a real OpenSSH server on loopback, with keys and a configuration of its own, behind a cable to pull."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from tests.rigs.needs import missing

SERVER = """
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
KexAlgorithms curve25519-sha256
"""
# `stranger` has no known host key, `flashed` has another one, and `locked` is offered the wrong key.
CLIENT = """
Host stranger
  HostKeyAlias stranger
Host flashed
  HostKeyAlias flashed
Host locked
  IdentityFile {folder}/host
Host * !locked
  IdentityFile {folder}/user
Host *
  HostName 127.0.0.1
  Port {port}
  User {user}
  HostKeyAlias orin
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
  RequestTTY force
"""


class Board:
    """With `path` as PATH, the program ssh reads this rig's configuration in place of the user's."""

    def __init__(self, folder):
        self.sshd, ssh = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin"), shutil.which("ssh")
        if not (self.sshd and ssh):
            missing("OpenSSH's server and client")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.folder, self.temporary = folder, folder / "tmp"
        self.temporary.mkdir()
        self.logins = self.received_bytes = 0
        self._cables = []
        self._listener = socket.create_server(("127.0.0.1", 0))

        for key in "host", "user":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        keys = {"orin": "host.pub", "flashed": "user.pub"}
        (folder / "known_hosts").write_text("".join(f"{name} {(folder / keys[name]).read_text()}" for name in keys))
        (folder / "sshd_config").write_text(SERVER.format(folder=folder))
        port = self._listener.getsockname()[1]
        (folder / "ssh_config").write_text(CLIENT.format(folder=folder, port=port, user=getpass.getuser()))
        (folder / "bin").mkdir()
        (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {folder}/ssh_config "$@"\n')
        (folder / "bin/ssh").chmod(0o755)
        self.path = f"{folder}/bin:{os.environ['PATH']}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        """Start one sshd for each connection, as inetd would, and carry the bytes in between."""
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                near, far = socket.socketpair()
                command = [self.sshd, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
                with far:
                    server = subprocess.Popen(command, stdin=far, stdout=far, stderr=subprocess.DEVNULL)
                self.logins += 1
                self._cables.append((client, near, server))
                threading.Thread(target=self._carry, args=(client, near, True), daemon=True).start()
                threading.Thread(target=self._carry, args=(near, client, False), daemon=True).start()

    def _carry(self, source, target, inward):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                self.received_bytes += len(chunk) * inward
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def drop_connections(self):
        while self._cables:
            *ends, server = self._cables.pop()
            for end in ends:
                with contextlib.suppress(OSError), end:
                    end.shutdown(socket.SHUT_RDWR)
            server.wait()

    def runner(self, runner_id, python, product, ssh="orin", **environment):
        """Return a table for the settings file."""
        variables = ", ".join(
            f'{name} = "{value}"' for name, value in {"TMPDIR": self.temporary, **environment}.items()
        )
        keys = f'ssh = "{ssh}"\npython = "{python}"\nproduct = "{product}"\nenvironment = {{ {variables} }}'
        return f"[runners.{runner_id}]\n{keys}\n"

    def processes(self, *, jobs_only=False):
        """The ids of the processes that work in, or were started for, the board's temporary folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                command = (process / "cmdline").read_bytes()
                is_there = (process / "cwd").readlink().is_relative_to(self.temporary)
                if is_there or (not jobs_only and bytes(self.temporary) in command and b"BatchMode" not in command):
                    found.append(int(process.name))
        return found

    def is_clean(self):
        return not self.processes() and not any(self.temporary.iterdir())

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()
