"""The native sidecar: installs the agent, and joins the launcher to the operator."""
