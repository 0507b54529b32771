"""Ways into the agent. They must parse in any Python, so that an old one can step aside."""
