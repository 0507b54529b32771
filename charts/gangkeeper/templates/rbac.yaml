apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "gangkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gangkeeper.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gangkeeper.name" . }}
  labels:
    {{- include "gangkeeper.labels" . | nindent 4 }}
rules:
  - apiGroups: [gangkeeper.dev]
    resources: [trainingjobs]
    verbs: [get, list, watch, delete]  # Deleted after ttlSecondsAfterFinished.
  # Some clusters require the right to finalizers for an owner reference that blocks deletion.
  - apiGroups: [gangkeeper.dev]
    resources: [trainingjobs/status, trainingjobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]  # Patched to release them from Kueue.
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create]
  # The evidence of incidents.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, delete]
  # A second witness that a host is lost.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The public keys that verify sidecars' tokens.
  - nonResourceURLs: [/openid/v1/jwks]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "gangkeeper.name" . }}
  labels:
    {{- include "gangkeeper.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "gangkeeper.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gangkeeper.name" . }}
    namespace: {{ .Release.Namespace | quote }}
