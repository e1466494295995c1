# Runs a Ray head, Ray workers, and MLflow with PostgreSQL and an S3 store, all on one machine. The
# secrets have no defaults. docs/cluster.md shows how to write them to .env beside this file.
name: raypan

x-raypan: &raypan
  image: raypan:cpu
  pull_policy: never
  init: true
  restart: unless-stopped

x-storage: &storage
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in .env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  AWS_ENDPOINT_URL: http://s3:8333

x-ray: &ray
  <<: *raypan
  environment:
    <<: *storage
    MLFLOW_TRACKING_URI: http://mlflow:5000
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env}
  # Ray's object store lies in shared memory, and so do the buffers of NCCL and of torch.
  shm_size: ${RAY_SHM_SIZE:-12gb}
  volumes:
    - cache:/home/raypan/.cache

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the HTTP port of SeaweedFS's S3 gateway checks credentials. The gateway opens a gRPC port
    # on the same address, so everything listens on loopback, and `s3-port` passes on that one port.
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.telemetry=false -master.peers=none
      -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 -s3.port=8334 -s3.port.iceberg=0
    environment: *storage
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8334/healthz"]
      interval: 5s
      start_period: 1m

  s3-port:
    <<: *raypan
    command: socat TCP-LISTEN:8333,fork,reuseaddr,backlog=512,nodelay TCP:127.0.0.1:8334,nodelay
    network_mode: service:s3
    depends_on:
      s3: {condition: service_healthy, restart: true}

  mlflow:
    <<: *raypan
    command: >-
      mlflow server --host=0.0.0.0 --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      --artifacts-destination=s3://raypan/mlflow
    environment:
      <<: *storage
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
      s3-port: {condition: service_started}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:5000/health"]
      interval: 5s
      start_period: 2m

  head:
    <<: *ray
    command: >-
      ray start --block --head --disable-usage-stats --dashboard-host=0.0.0.0
      --num-cpus=${RAY_CPUS:-2} --object-store-memory=${RAY_OBJECT_STORE:-4000000000}
    ports:
      - 127.0.0.1:8265:8265
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, ray, health-check, "--address=head:6379"]
      interval: 15s
      start_period: 2m

  worker:
    <<: *ray
    command: >-
      ray start --block --address=head:6379
      --num-cpus=${RAY_CPUS:-2} --object-store-memory=${RAY_OBJECT_STORE:-4000000000}
    depends_on:
      head: {condition: service_healthy}
    deploy:
      replicas: ${RAY_WORKERS:-2}

volumes:
  cache:
  postgres:
  s3:
