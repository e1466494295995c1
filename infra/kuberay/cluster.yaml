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
  headGroupSpec:
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams:
      disable-usage-stats: "true"
    template:
      spec:
        serviceAccountName: raypan
        automountServiceAccountToken: true  # For the autoscaler.
        terminationGracePeriodSeconds: 300
        securityContext: &pod
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - &ray
            name: ray
            image: raypan:cuda
            envFrom:
              - configMapRef: {name: raypan}
              - secretRef: {name: raypan-credentials, optional: true}
            securityContext: &container
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            lifecycle:
              preStop:  # Training saves a checkpoint before the pod ends.
                exec:
                  command: [python, -m, raypan.cluster.eviction]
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
          serviceAccountName: raypan
          terminationGracePeriodSeconds: 300
          securityContext: *pod
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - <<: *ray
              resources:
                limits:
                  cpu: "8"
                  memory: 32Gi
                  nvidia.com/gpu: "1"
                  # Use the name that your RDMA device plugin gives. If the nodes have no RDMA,
                  # delete this line, or the pods stay pending. NCCL then uses TCP.
                  rdma/rdma_shared_device_a: "1"
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    securityContext: *container
