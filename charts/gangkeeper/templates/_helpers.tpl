{{/* The name of the release's objects. It is also a Service's name, so 63 characters at most. */}}
{{- define "gangkeeper.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{- define "gangkeeper.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "gangkeeper.labels" -}}
{{ include "gangkeeper.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "gangkeeper.image" -}}
{{- $mend := "image.repository is required: build the Dockerfile, push the image, and pass --set image.repository=REGISTRY/gangkeeper" -}}
{{ required $mend .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
