# Runs `raypan nightly` every night. The KubeRay operator needs its feature gate RayCronJob. KubeRay
# may start a run before the last one has ended, and raypan still publishes each row only once.
# KubeRay limits metadata.name to 36 characters.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: raypan-nightly
spec:
  schedule: 0 2 * * *
  timeZone: Etc/UTC
  jobTemplate:
    entrypoint: >-
      raypan nightly -m models:/verification-longformer@champion
      -i s3://raypan/inbox -o s3://raypan/scores
    # No retries. A run can publish its answers and then fail, for example because of drift. A retry
    # would find nothing left to do and succeed, which would hide the failure.
    backoffLimit: 0
    activeDeadlineSeconds: 72000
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
                resources:
                  limits: {cpu: "4", memory: 16Gi}
      workerGroupSpecs:
        - groupName: gpu
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          rayStartParams: {}
          template:
            spec:
              serviceAccountName: raypan
              securityContext: *pod
              tolerations:
                - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
              containers:
                - <<: *ray
                  resources:
                    limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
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
