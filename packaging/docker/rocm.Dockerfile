# From the project's root: docker build -f packaging/docker/rocm.Dockerfile -t fusedops:rocm .
# The plain tag lacks rocPRIM and RCCL. 6.4 is the release whose headers the build tests use.
ARG BASE=rocm/dev-ubuntu-24.04:6.4.4-complete
FROM ${BASE}

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/fusedops

# Before the sources, so that a change to those repeats no download.
COPY tools tools
RUN . tools/setup.sh \
 && need_cmake && need_python && need_git && need_host && need_doctest && need_mpi && need_hip \
 && rm -rf /var/lib/apt/lists/*

# examples/run looks only for NVIDIA's GPUs, and would otherwise train on the CPU.
ARG TARGET=gfx942
ENV FUSEDOPS_BACKEND=hip FUSEDOPS_HIP_TARGET=${TARGET}

# No GPU is at hand while an image is built, but compiling an op shows that the toolchain is whole.
COPY . .
RUN . tools/setup.sh \
 && configure_for build/image hip -DFUSEDOPS_EXAMPLES=ON && build build/image quickstart \
 && cmake --install build/image \
 && rm -rf build

CMD ["/bin/bash"]
