{{- define "fabricdns.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "fabricdns.podNamespace" -}}
{{ .Values.pods.namespace | default .Release.Namespace }}
{{- end }}

{{- define "fabricdns.toml" -}}
domain = {{ toJson .Values.domain }}
interfaces = {{ toJson (.Values.interfaces | default nil | required "set interfaces to the nodes' interfaces to serve on") }}
metrics = "{{ .Values.metrics.address }}:{{ .Values.metrics.port }}"
{{ .Values.extraConfig }}
{{- if .Values.inventory }}

[[source]]
type = "file"
path = "/etc/fabricdns/inventory"
{{- end }}
{{- if .Values.pods.enabled }}

[[source]]
type = "kubernetes"
namespace = {{ include "fabricdns.podNamespace" . | toJson }}
{{- with .Values.pods.selector }}
selector = {{ toJson . }}
{{- end }}
{{- with .Values.pods.clusterDomain }}
cluster_domain = {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fabricdns.probe" -}}
{{- if ne .address "0.0.0.0" }}host: {{ .address }}
{{ end }}port: {{ .port }}
{{- end }}

{{- define "fabricdns.appArmorAnnotation" -}}
{{- if eq .type "Localhost" }}localhost/{{ .localhostProfile }}
{{- else if eq .type "RuntimeDefault" }}runtime/default
{{- else }}{{ lower .type }}
{{- end }}
{{- end }}
