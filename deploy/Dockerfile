# One image for the scheduler, the workers and the client. From the repository's root:
#     docker build -f deploy/Dockerfile -t dclassify:0.2.0 .
FROM python:3.13-slim

WORKDIR /opt/dclassify
COPY pyproject.toml README.md ./
COPY dclassify dclassify
COPY workers workers
# The versions are those that pyproject.toml allows.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[s3]" \
    && rm -r dclassify \
    && useradd --create-home --uid 1000 dclassify

USER 1000
WORKDIR /home/dclassify
ENV DASK_CONFIG=/opt/dclassify/workers/dask.yaml \
    NUMBA_CACHE_DIR=/home/dclassify/kernels
# Kernels are compiled for this CPU type. On another, the preload compiles them again.
RUN python /opt/dclassify/workers/preload.py

CMD ["dclassify", "--help"]
