"""An interpreter that does its heavy imports ahead of time, then waits to become the trainer."""
