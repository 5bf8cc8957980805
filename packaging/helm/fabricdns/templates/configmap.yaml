apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "fabricdns.labels" . | nindent 4 }}
data:
  fabricdns.toml: | {{- include "fabricdns.toml" . | nindent 4 }}
  {{- with .Values.inventory }}
  inventory: {{ toJson . }}
  {{- end }}
