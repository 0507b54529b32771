"""The `gangkeeper` command."""
