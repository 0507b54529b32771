"""From a TrainingJob to its Service and Pods."""
