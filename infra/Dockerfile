# Build from the checkout's root, with --target cpu (the default), cuda or tira. See docs/cluster.md.

FROM python:3.11-slim-bookworm AS base
# torch.compile needs g++, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*
# Without the bootstrap file, a Ray head asks cloud metadata addresses where it is.
RUN useradd --create-home --uid 1000 raypan \
    && echo '{}' > /home/raypan/ray_bootstrap_config.yaml \
    && install -d -o raypan /home/raypan/.cache
ENV AWS_EC2_METADATA_DISABLED=true \
    HF_HUB_DISABLE_TELEMETRY=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    RAY_AUTH_MODE=token \
    RAY_JOB_STOP_WAIT_TIME_S=120 \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1
# No virtual environment: KubeRay starts Ray in a login shell, which resets the PATH.
WORKDIR /opt/raypan
COPY requirements.lock ./

# The CUDA libraries come with torch, and the driver from the host. DeepSpeed compiles nothing.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
RUN pip install --constraint requirements.lock torch
COPY . .
RUN pip install --constraint requirements.lock ".[services]"
USER 1000
WORKDIR /home/raypan
CMD ["raypan", "--help"]

FROM base AS without-cuda
RUN pip install --constraint requirements.lock --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN pip install --constraint requirements.lock ".[services]"
USER 1000
WORKDIR /home/raypan
CMD ["raypan", "--help"]

# One model, to score offline on one CPU. Name its folder with --build-context model=FOLDER.
FROM without-cuda AS tira
COPY --from=model --chmod=755 . /model
ENV HF_HUB_OFFLINE=1 \
    OMP_NUM_THREADS=1
ENTRYPOINT ["raypan", "score", "--local", "--device", "cpu", "-m", "/model"]

FROM without-cuda AS cpu
