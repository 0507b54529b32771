"""From a spec to the variables that each framework reads. One file per framework."""
