# docker build --target cpu --tag zoo:cpu .
# docker build --target cuda --tag zoo:cuda .
# Both build on one system, so that the wheel finds the C library that it was compiled for.
ARG UBUNTU=24.04

FROM ubuntu:${UBUNTU} AS build-cpu
RUN apt-get update && apt-get install --yes --no-install-recommends g++ make python3-dev python3-venv
WORKDIR /source
COPY . .
RUN make wheel-cpu

FROM nvidia/cuda:13.0.1-devel-ubuntu${UBUNTU} AS build-cuda
RUN apt-get update && apt-get install --yes --no-install-recommends g++ make python3-dev python3-venv
WORKDIR /source
COPY . .
RUN make wheel-cu130

FROM ubuntu:${UBUNTU} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/zoo \
    && install -d -m 1777 /work
# Runs and caches go into the mounted folder, whichever user the container runs as.
ENV PATH=/opt/zoo/bin:$PATH HOME=/work
WORKDIR /work
ENTRYPOINT ["zoo"]
CMD ["--help"]

# NVIDIA's libraries come as wheels, and the container runtime adds the driver.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=from=build-cuda,source=/source/dist,target=/wheels \
    pip install --no-cache-dir "$(echo /wheels/*.whl)[mpi]"
USER ubuntu

FROM runtime AS cpu
RUN --mount=from=build-cpu,source=/source/dist,target=/wheels \
    pip install --no-cache-dir "$(echo /wheels/*.whl)[mpi]"
USER ubuntu
