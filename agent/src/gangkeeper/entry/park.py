"""Becomes a parked interpreter."""

__import__("gangkeeper.parked.main").parked.main.main()
