"""The Gangkeeper operator and its command line."""
