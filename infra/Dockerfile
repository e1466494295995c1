# Build from the checkout's root, with --target cpu (the default), cuda or tira. See docs/cluster.md.

ARG BASE=python:3.11-slim-bookworm
FROM ${BASE} AS base
# torch.compile needs g++, KubeRay's probes need wget, and Compose's S3 port needs socat.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ socat wget \
    && rm -rf /var/lib/apt/lists/*
# The empty bootstrap file stops a Ray head from querying cloud metadata addresses to find out
# which cloud it runs in.
RUN useradd --create-home --uid 1000 raypan \
    && echo '{}' > /home/raypan/ray_bootstrap_config.yaml \
    && install -d -o raypan /home/raypan/.cache
ENV HF_HUB_DISABLE_TELEMETRY=1 \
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
# NCCL needs these for InfiniBand and RoCE. Without them it uses TCP between nodes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ibverbs-providers libibverbs1 \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# PyPI's build has CUDA 13, which needs driver 580 and a card from the T4 on. For a V100 or an older
# driver, give --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126.
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --constraint requirements.lock --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN pip install --constraint requirements.lock ".[services]"
USER 1000
WORKDIR /home/raypan
CMD ["raypan", "--help"]

FROM base AS without-cuda
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --constraint requirements.lock --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN pip install --constraint requirements.lock ".[services]"
USER 1000
WORKDIR /home/raypan
CMD ["raypan", "--help"]

# This image holds one model, and scores with it offline on one CPU. Name the model's folder with
# --build-context model=FOLDER.
FROM without-cuda AS tira
COPY --from=model --chmod=755 . /model
# TIRA mounts an output folder that only root may write to.
USER 0
ENV AWS_EC2_METADATA_DISABLED=true \
    HF_HUB_OFFLINE=1 \
    OMP_NUM_THREADS=1
ENTRYPOINT ["raypan", "score", "--local", "--device", "cpu", "-m", "/model"]

FROM without-cuda AS cpu
