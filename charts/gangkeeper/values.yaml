# One image serves the operator and the sidecar of every training pod. Build it from the
# Dockerfile, and push it where all of the cluster's nodes can pull it.
image:
  # Required, such as registry.example.com/ml/gangkeeper. There is no published image.
  repository: ""
  # Empty means the chart's appVersion. To pin a digest, write 0.1.0@sha256:...
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# For the operator's pod, such as [{name: registry}]. Secrets don't cross namespaces, so training
# pods pull the sidecar with the secrets of their own template or service account.
imagePullSecrets: []

# DEBUG, INFO, WARNING or ERROR. Every restart is logged with its cause at INFO.
logLevel: INFO

# The operator's container. It has no CPU limit, because throttling would delay heartbeats.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

sidecar:
  # Added to every training pod. Make the requests equal the limits if training pods must keep
  # the Guaranteed QoS class.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      cpu: 250m
      memory: 128Mi

# Where the operator runs. No stall is noticed while it is down, so prefer nodes that aren't
# preemptible and don't run training.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# Annotations for the operator's pod.
podAnnotations: {}
