"""A small OpenID provider on loopback, which signs in whoever `claims` describes."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT = "trtdiff"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == "/authorize":
            back = urlencode({"code": query["nonce"], "state": query["state"]})
            self._reply({}, 302, Location=f"{query['redirect_uri']}?{back}")
        elif address.path == "/keys":
            self._reply({"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            self._reply({"issuer": provider.url} | {name: provider.url + path for name, path in paths.items()})

    def do_POST(self):
        provider, now = self.server, int(time.time())
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        claims = {"iss": provider.url, "aud": CLIENT, "sub": "1", "iat": now, "exp": now + 600, "nonce": form["code"]}
        signed = jwt.encode({"alg": "RS256", "kid": "only"}, claims | provider.claims, provider.key)
        self._reply({"access_token": "unused", "token_type": "Bearer", "id_token": signed})

    def _reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.claims = f"http://127.0.0.1:{self.server_port}", {}
        self.key = RSAKey.generate_key(2048, {"kid": "only"})
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def settings(self, *allow):
        return (
            f'[access.oidc]\nmetadata_url = "{self.url}/metadata"\nclient_id = "{CLIENT}"\n'
            f'client_secret = "for-tests"\nallow = {json.dumps(allow)}\n'
        )

    def close(self):
        self.shutdown()
        self.server_close()
