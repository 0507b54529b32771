"""The one loop per job: observe, decide, record, act."""
