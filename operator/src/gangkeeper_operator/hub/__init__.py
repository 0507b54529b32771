"""The agents' connections: who each one is, what it last said, and what it should be told."""
