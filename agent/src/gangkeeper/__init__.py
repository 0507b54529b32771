"""The part of Gangkeeper that enters the user's image: standard library only, Python 3.9+."""
