# A long-running cluster for `ray job submit`. It adds GPU workers when a job waits for them, and
# removes them after five idle minutes. KubeRay limits metadata.name to 53 characters.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raypan
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
  headGroupSpec:
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams:
      disable-usage-stats: "true"
    template:
      spec:
        securityContext: &pod
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - &ray
            name: ray
            image: raypan:cuda
            envFrom:
              - configMapRef: {name: raypan}
              - secretRef: {name: raypan-credentials}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext: *pod
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - <<: *ray
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
