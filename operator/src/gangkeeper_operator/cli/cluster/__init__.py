"""Commands for a job on a cluster. They use the user's own credentials, and never the operator."""
