"""The TrainingJob and the agents' protocol. The CRD is generated from these models."""
