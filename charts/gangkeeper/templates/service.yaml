apiVersion: v1
kind: Service
metadata:
  name: {{ include "gangkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gangkeeper.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector:
    {{- include "gangkeeper.selectorLabels" . | nindent 4 }}
  ports:
    - name: agents
      port: 8080
      targetPort: agents
