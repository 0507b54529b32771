"""Wraps the container's command: runs it once per attempt, and reports on it to the sidecar."""
