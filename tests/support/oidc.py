"""An OpenID Connect provider on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

CLIENT_ID, CLIENT_SECRET = "depot", "s" * 32


class OidcProvider(ThreadingHTTPServer):
    """Authenticates every request as the user in `claims`, or denies access if `claims` is empty."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), OidcRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class OidcRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Serve the authorization endpoint, or the discovery document if the query has no `state`."""
        url, query = self.server.url, dict(parse_qsl(urlsplit(self.path).query))
        if "state" in query:
            result = {"code": "granted"} if self.server.claims else {"error": "access_denied"}
            location = f"{query['redirect_uri']}?{urlencode(result | {'state': query['state']})}"
            self.send_json(302, {}, Location=location)
        else:
            keys = ["issuer", "authorization_endpoint", "token_endpoint", "jwks_uri"]
            self.send_json(200, dict.fromkeys(keys, url))

    def do_POST(self):
        """Serve the token endpoint."""
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        assert form["client_secret"] == CLIENT_SECRET and form["code_verifier"]
        # The ID token is unsigned: the client skips the signature check for a token from this endpoint.
        claims = {"iss": self.server.url, "aud": CLIENT_ID, "exp": int(time.time()) + 60} | self.server.claims
        self.send_json(200, {"access_token": "unused", "id_token": jwt.encode(claims, None, "none")})

    def send_json(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
