# Trains on two nodes with four GPUs each, in a cluster created for this job. Each retry gets a new
# cluster, and resumes from the last checkpoint in `output`. KubeRay limits metadata.name to 47
# characters.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raypan-train
spec:
  entrypoint: >-
    raypan train verification/longformer
    data.train=s3://raypan/data/train data.validation=s3://raypan/data/validation
    output=s3://raypan/runs/longformer
    train.device=gpu train.workers=8 train.zero_stage=3 train.wait_seconds=900
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams:
        disable-usage-stats: "true"
      template:
        spec:
          serviceAccountName: raypan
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
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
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
                    cpu: "32"
                    memory: 128Gi
                    nvidia.com/gpu: "4"
                    # Use the name that your RDMA device plugin gives. If the nodes have no RDMA,
                    # delete this line, or the pods stay pending. NCCL then uses TCP.
                    rdma/rdma_shared_device_a: "1"
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      serviceAccountName: raypan
      securityContext: *pod
      containers:
        - name: ray-job-submitter
          image: raypan:cuda
          securityContext: *container
          resources:
            limits: {cpu: "1", memory: 1Gi}
