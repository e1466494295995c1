# Replaces the CPU workers with one worker that has all of this machine's GPUs:
#   docker compose -f compose.yaml -f gpu.yaml up --detach
services:
  worker:
    image: raypan:cuda
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
