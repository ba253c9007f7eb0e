# Targets: cpu (the default) and cuda serve a model and have no torch; train makes models.
#
#   docker build -t bitrec .
#   docker build -t bitrec:cuda --target cuda .
#   docker build -t bitrec:train --target train .
#
# Mount a volume at /data, not at the model folder in it: a new model replaces that by a rename.

FROM python:3.11-slim-bookworm AS os
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

FROM os AS wheel
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY export export
COPY model model
COPY service service
RUN pip wheel --no-deps --wheel-dir /dist . && cp constraints.txt /dist

FROM os AS base
# The private Redis, for a single container that is given no BITREC_REDIS.
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group bitrec && install -d -o bitrec -g bitrec /data
RUN --mount=from=wheel,source=/dist,target=/dist \
    pip install -c /dist/constraints.txt /dist/*.whl
# Only /data and /tmp are written, so the root file system can be read-only. Numba compiles for
# the machine's own processor, so its cache is filled at the first start and not here.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba BITREC_HOST=0.0.0.0 BITREC_PORT=8000
WORKDIR /data
ENTRYPOINT ["bitrec"]

FROM base AS train
RUN --mount=from=wheel,source=/dist,target=/dist \
    pip install -c /dist/constraints.txt "$(echo /dist/*.whl)[train]"
USER 10001:10001
CMD ["--help"]

FROM base AS serve
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD python -c "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['BITREC_PORT'])); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"
CMD ["serve"]

# The CUDA libraries come as wheels, so the host needs only the driver: docker run --gpus all.
FROM serve AS cuda
RUN --mount=from=wheel,source=/dist,target=/dist \
    pip install -c /dist/constraints.txt "$(echo /dist/*.whl)[gpu]"
ENV BITREC_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM serve AS cpu
USER 10001:10001
