{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "gangkeeper.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gangkeeper.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 30s}
{{- end }}
{{- if .Values.podMonitoring.enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata:
  {{- include "gangkeeper.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gangkeeper.selectorLabels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 30s}
{{- end }}
{{- if .Values.alerts.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gangkeeper.metadata" (list . "" .Values.alerts.prometheusRule.labels) | nindent 2 }}
spec:
  {{- include "gangkeeper.alerts" (list . "prometheus-rules") | nindent 2 }}
{{- end }}
{{- if .Values.alerts.gkeRules.enabled }}
---
# Rules see only their own namespace's series, and every job's series is the operator's.
apiVersion: monitoring.googleapis.com/v1
kind: Rules
metadata:
  {{- include "gangkeeper.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- include "gangkeeper.alerts" (list . "prometheus-rules") | nindent 2 }}
{{- end }}
{{- if .Values.alerts.grafana.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gangkeeper.metadata" (list . "-alerts" .Values.alerts.grafana.labels) | nindent 2 }}
data:
  gangkeeper-alerts.yaml: |
    {{- include "gangkeeper.alerts" (list . "grafana-alerts") | nindent 4 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gangkeeper.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
