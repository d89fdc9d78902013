# From the project's root: docker build -f packaging/docker/cuda.Dockerfile -t fusedops:cuda .
# The devel image has nvcc, cuBLAS and NCCL.
ARG BASE=nvidia/cuda:13.0.2-devel-ubuntu24.04
FROM ${BASE}

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/fusedops

# Before the sources, so that a change to those repeats no download.
COPY tools tools
RUN . tools/setup.sh \
 && need_cmake && need_python && need_git && need_host && need_doctest && need_mpi && need_cuda \
 && rm -rf /var/lib/apt/lists/*

# Off by default, because the frameworks bring gigabytes of CUDA libraries of their own.
ARG FRAMEWORKS=0
RUN . tools/setup.sh \
 && if [ "${FRAMEWORKS}" = 1 ]; then create_cuda_frameworks /opt/venv; fi \
 && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:${PATH}

# No GPU is at hand while an image is built, but compiling an op shows that the toolchain is whole.
COPY . .
RUN . tools/setup.sh \
 && configure_for build/image cuda -DFUSEDOPS_EXAMPLES=ON && build build/image quickstart \
 && cmake --install build/image \
 && if [ "${FRAMEWORKS}" = 1 ]; then pip install --no-cache-dir ./examples/pytorch ./examples/jax; fi \
 && rm -rf build examples/*/build examples/*/*.egg-info

CMD ["/bin/bash"]
