{{- if .Values.installClusterObjects }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gangkeeper.name" $ }}-{{ $role }}
  labels:
    {{- include "gangkeeper.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [gangkeeper.dev]
    resources: [trainingjobs]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
