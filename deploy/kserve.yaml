# A KServe runtime, and a service that uses it. Replace the image and the storageUri with yours.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tenon
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: tenon
      version: "1"
      autoSelect: true
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: tenon
      # The storage holds NAME.tenon, named after the service. The mesh decides who may call.
      args: [serve, "/mnt/models/{{.Name}}.tenon", --host, 0.0.0.0, --port, "8080", --open]
      readinessProbe:
        httpGet: { path: /v2/health/ready, port: 8080 }
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
  labels:
    networking.kserve.io/visibility: cluster-local
spec:
  predictor:
    model:
      modelFormat: { name: tenon }
      protocolVersion: v2
      storageUri: pvc://models/digits
