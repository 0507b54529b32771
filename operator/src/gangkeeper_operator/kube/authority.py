"""Keeps the certificate authority in a Secret, which the first leader makes."""

import base64

from gangkeeper_operator.hub.certificates import Authority
from gangkeeper_operator.kube.client import ApiError, Client
from gangkeeper_operator.kube.leader import Installation


async def load(client: Client, own: Installation) -> Authority:
    """It has no owner, so that running sidecars still trust the operator after a reinstall."""
    path, name = f"/api/v1/namespaces/{own.namespace}/secrets", f"{own.name}-authority"
    try:
        secret = await client.call("GET", f"{path}/{name}")
    except ApiError as error:
        if error.status != 404:
            raise
        new = Authority.create()
        data = {"tls.crt": new.certificate, "tls.key": new.key}
        body = {"metadata": {"name": name}, "type": "kubernetes.io/tls", "stringData": data}
        secret = await client.call("POST", path, body)
    return Authority(
        *(base64.b64decode(secret["data"][k]).decode() for k in ("tls.crt", "tls.key"))
    )
