apiVersion: v1
kind: Service
metadata:
  name: {{ include "gangkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gangkeeper.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  # After an API outage Kubernetes marks healthy pods as unready, and sidecars must still get through.
  publishNotReadyAddresses: true
  selector:
    {{- include "gangkeeper.selectorLabels" . | nindent 4 }}
    # The leader puts this on its own pod.
    gangkeeper.dev/leader: {{ include "gangkeeper.name" . }}
  ports:
    - name: agents
      port: 8080
      targetPort: agents
