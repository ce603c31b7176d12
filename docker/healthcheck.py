"""The image's health check: succeed if this container's server takes jobs."""

import http.client
import os
import ssl
import sys

port = int(os.environ.get("PASSWIRE_HTTP_PORT", 8470))
if os.environ.get("PASSWIRE_TLS_CERT"):
    # The certificate names the service, not loopback, and the probe sends no secret.
    context = ssl._create_unverified_context()
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=4, context=context)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=4)
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
