# Build from the checkout's root, with --target cpu (the default), cuda or tira. See docs/cluster.md.

FROM python:3.11-slim-bookworm AS base
# torch.compile needs g++, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*
# The empty bootstrap file stops a Ray head from querying cloud metadata addresses to find out
# which cloud it runs in.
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
# There is no virtual environment, because KubeRay starts Ray in a login shell, which resets PATH.
WORKDIR /opt/raypan
COPY requirements.lock ./

# The CUDA libraries come with torch, and the driver comes from the host. No CUDA toolkit is needed,
# because raypan uses none of DeepSpeed's compiled extensions.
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

# This image holds one model, and scores with it offline on one CPU. Name the model's folder with
# --build-context model=FOLDER.
FROM without-cuda AS tira
COPY --from=model --chmod=755 . /model
ENV HF_HUB_OFFLINE=1 \
    OMP_NUM_THREADS=1
ENTRYPOINT ["raypan", "score", "--local", "--device", "cpu", "-m", "/model"]

FROM without-cuda AS cpu
