import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder


def plain(builder):
    """What one of the SDK's builders describes, as plain data."""
    return json.loads(JSONEncoder(sort_keys=True).encode(builder.build()))
