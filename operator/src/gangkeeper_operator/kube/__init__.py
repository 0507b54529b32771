"""The Kubernetes backend: kopf watches, and the API client writes."""
