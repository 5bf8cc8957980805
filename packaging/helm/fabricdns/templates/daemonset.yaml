{{- $hasAppArmorField := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "fabricdns.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fabricdns.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fabricdns.labels" . | nindent 8 }}
      annotations:
        # A change of settings replaces the pods.
        checksum/config: {{ include "fabricdns.toml" . | sha256sum }}
        {{- if and .Values.appArmorProfile (not $hasAppArmorField) }}
        container.apparmor.security.beta.kubernetes.io/fabricdns: {{ include "fabricdns.appArmorAnnotation" .Values.appArmorProfile }}
        {{- end }}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: {{ .Release.Name }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: fabricdns
          image: {{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - serve
            {{- range .Values.upstreams }}
            - {{ printf "--upstream=%s" . | quote }}
            {{- end }}
          securityContext:
            # Kubernetes gives added capabilities to root only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            {{- if and .Values.appArmorProfile $hasAppArmorField }}
            appArmorProfile: {{ toJson .Values.appArmorProfile }}
            {{- end }}
            seLinuxOptions: {{ toJson .Values.seLinuxOptions }}
            seccompProfile: {{ toJson (.Values.seccompProfile | default (dict "type" "RuntimeDefault")) }}
            capabilities:
              drop: [ALL]
              add: [BPF, NET_ADMIN, NET_BIND_SERVICE, PERFMON]
          startupProbe:
            httpGet: {{- include "fabricdns.probe" .Values.metrics | nindent 14 }}
              path: /readyz
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {{- include "fabricdns.probe" .Values.metrics | nindent 14 }}
              path: /readyz
          livenessProbe:
            httpGet: {{- include "fabricdns.probe" .Values.metrics | nindent 14 }}
              path: /healthz
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/fabricdns, readOnly: true }
            - { name: run, mountPath: /run/fabricdns }
            - { name: state, mountPath: /var/lib/fabricdns }
            - { name: pins, mountPath: /sys/fs/bpf }
      volumes:
        - name: config
          configMap:
            name: {{ .Release.Name }}
        - name: run
          emptyDir: {}
        # With state and pins on the node, the kernel answers while the pod is replaced.
        - name: state
          hostPath: { path: /var/lib/fabricdns, type: DirectoryOrCreate }
        - name: pins
          hostPath: { path: /sys/fs/bpf, type: Directory }
