"""A stand-in for the server of Keras's data sets, reached as a site's HTTPS proxy would be.

It serves a made-up fashion_mnist, the one set that Keras has no sum for.
"""

import contextlib
import gzip
import http.server
import ssl
import subprocess
import threading

from support import need

IMAGES = 200


def content(path):
    labels = bytes(number % 10 for number in range(IMAGES))
    if "labels" in path:
        return gzip.compress(bytes(8) + labels)
    images = (bytes(255 * (pixel % 10 == label) for pixel in range(784)) for label in labels)
    return gzip.compress(bytes(16) + b"".join(images))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_GET(self):
        self.server.requests.append(self.path)
        if "ubyte" not in self.path:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content(self.path))))
        self.end_headers()
        self.wfile.write(content(self.path))

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def dataset_proxy(folder):
    """Yields the variables that lead to it, and the list of paths asked for."""
    certificate, key = folder / "datasets.pem", folder / "datasets.key"
    options = ["-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=storage.googleapis.com"]
    command = [need("openssl"), "req", *options, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate, key)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        variables = {"HTTPS_PROXY": address, "https_proxy": address, "SSL_CERT_FILE": certificate}
        yield variables | {"NO_PROXY": None, "no_proxy": None}, server.requests
        server.shutdown()
