"""The backend of `gangkeeper run`: hosts are processes on this machine."""
