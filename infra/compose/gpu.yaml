# Over compose.yaml: one worker, with all of this machine's GPUs.
services:
  worker:
    image: raypan:cuda
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
