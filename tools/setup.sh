# shellcheck shell=bash
# Sourced by the project's commands. Each need_* uses what the machine has, installs what it lacks, and exports the
# variables that CMake reads. On failure it says why and returns 1, so a caller may skip a part and go on.
#
# Callers test these functions with `if`, which turns `set -e` off inside them: hence the explicit `|| return`.

fusedops_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
fusedops_cache=${XDG_CACHE_HOME:-$HOME/.cache}/fusedops
fusedops_llvm_version=22.1.0
fusedops_torch_version=2.13
fusedops_framework_packages=(jax==0.11.2 transformers==5.17.0 pytest)

# shellcheck source=tools/setup/installers.sh
source "$fusedops_root/tools/setup/installers.sh"
# shellcheck source=tools/setup/rocm.sh
source "$fusedops_root/tools/setup/rocm.sh"

has_gpu() {
  [[ ${CUDA_VISIBLE_DEVICES-all} =~ ^[^-] && $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]
}

# Prints how many GPUs a CUDA program would see.
gpu_count() {
  has_gpu || { echo 0 && return; }
  local count listed=()
  count=$(nvidia-smi --list-gpus | grep -c '^GPU')
  # CUDA reads the list up to its first invalid entry, which by custom is -1.
  [[ -z ${CUDA_VISIBLE_DEVICES-} ]] || IFS=, read -ra listed <<<"${CUDA_VISIBLE_DEVICES%%,-*}"
  echo $((${#listed[@]} > 0 && ${#listed[@]} < count ? ${#listed[@]} : count))
}

has_header() {
  "${CXX:-c++}" -x c++ -E -include "$1" /dev/null &>/dev/null
}

has_library() {
  [[ $("${CXX:-c++}" -print-file-name="lib$1.so") == /* ]]
}

# version_is_at_least <minimum> <command...>: compares the first dotted number that the command prints.
version_is_at_least() {
  local minimum=$1
  shift
  [[ $("$@" 2>/dev/null) =~ [0-9]+\.[0-9]+ ]] && printf '%s\n' "$minimum" "${BASH_REMATCH[0]}" | sort -CV
}

need_compiler() {
  has_command "${CXX:-c++}" || apt_install g++
}

need_cmake() {
  need_compiler || return
  has_command ninja || apt_install ninja-build || return
  has_command cmake || apt_install cmake || return
  version_is_at_least 3.24 cmake --version && return
  install_once cmake conda_create 'cmake>=3.24' || return
  PATH=$fusedops_cache/cmake/bin:$PATH
}

need_python() {
  has_command python3 || apt_install python3
}

need_git() {
  has_command git || apt_install git
}

need_host() {
  need_compiler || return
  { has_header boost/context/detail/fcontext.hpp && has_library boost_context; } || apt_install libboost-context-dev
}

need_doctest() {
  need_compiler || return
  has_header doctest/doctest.h || apt_install doctest-dev
}

# Exports MPI_INCLUDE, the folder of mpi.h.
need_mpi() {
  need_compiler || return
  { has_command mpicxx && has_command mpirun; } || apt_install libopenmpi-dev openmpi-bin || return
  [[ $(mpicxx -x c++ -M -include mpi.h /dev/null) =~ ([^[:space:]]*)/mpi\.h ]] || fail "mpicxx finds no mpi.h" || return
  export MPI_INCLUDE=${BASH_REMATCH[1]}
}

# is_cuda_toolkit <nvcc>
is_cuda_toolkit() {
  version_is_at_least 12.0 "$1" --version && "$1" -x c++ -E -include cublas_v2.h /dev/null &>/dev/null
}

# Exports CUDACXX.
need_cuda() {
  need_compiler || return
  local nvcc
  for nvcc in "${CUDACXX:-nvcc}" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; do
    if is_cuda_toolkit "$nvcc"; then
      CUDACXX=$(command -v "$nvcc")
      export CUDACXX
      return
    fi
  done
  # Not cuda-nvcc, which brings a C++ compiler that cannot see the system's headers.
  install_once cuda conda_create cuda-version=13.0 cuda-nvcc-impl cuda-cccl cuda-cudart-dev libcublas-dev nccl || return
  export CUDACXX=$fusedops_cache/cuda/bin/nvcc
}

# Exports COMPUTE_SANITIZER.
need_compute_sanitizer() {
  need_cuda || return
  if ! COMPUTE_SANITIZER=$(PATH=${CUDACXX%/*}:$PATH command -v compute-sanitizer); then
    install_once compute-sanitizer conda_create cuda-version=13 cuda-sanitizer-api || return
    COMPUTE_SANITIZER=$fusedops_cache/compute-sanitizer/bin/compute-sanitizer
  fi
  export COMPUTE_SANITIZER
}

# Exports HIPCXX and HIPFLAGS.
need_hip() {
  local rocm=${ROCM_PATH:-/opt/rocm}
  if [[ -x $rocm/llvm/bin/clang++ && -d $rocm/include/rocprim ]]; then
    export HIPCXX=$rocm/llvm/bin/clang++ HIPFLAGS=--rocm-path=$rocm
    return
  fi
  rocm=$fusedops_cache/hip
  install_once hip assemble_rocm "$fusedops_llvm_version" trixie || return
  export HIPCXX=$rocm/bin/clang++ HIPFLAGS="--rocm-path=$rocm -include $rocm/include/version_mix.h"
}

# Sets fusedops_linters to the folder that holds them. Their findings change between versions, so the machine's own
# are not used.
need_linters() {
  install_once linters conda_create {clang,clang-tools}="$fusedops_llvm_version" ruff=0.16 mypy shellcheck || return
  # shellcheck disable=SC2034
  fusedops_linters=$fusedops_cache/linters/bin
}

# Sets fusedops_actionlint to the program.
need_actionlint() {
  install_once actionlint conda_create actionlint=1.7 || return
  # shellcheck disable=SC2034
  fusedops_actionlint=$fusedops_cache/actionlint/bin/actionlint
}

# Sets fusedops_frameworks to a Python that has PyTorch and JAX. Without a GPU, their builds for the CPU will do.
need_frameworks() {
  local wanted='import importlib.util as u; assert all(map(u.find_spec, ["torch", "jax", "pytest", "transformers"]))'
  fusedops_frameworks=python3
  python3 -c "$wanted" 2>/dev/null && return
  ! has_gpu || fail "install torch, jax[cuda13], transformers and pytest into python3" || return
  install_once frameworks create_frameworks "$fusedops_torch_version" "${fusedops_framework_packages[@]}" || return
  # shellcheck disable=SC2034
  fusedops_frameworks=$fusedops_cache/frameworks/bin/python
}

# create_cuda_frameworks <folder>: a virtual environment that satisfies need_frameworks on a GPU, once it is on PATH.
# No command does this unasked, as it takes gigabytes and must suit the machine's driver.
create_cuda_frameworks() {
  need_python || return
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || return
  announce_install "PyTorch and JAX for CUDA into $1" || return
  python3 -m venv "$1" &&
    quietly "$1/bin/python" -m pip install --no-cache-dir "torch==$fusedops_torch_version.*" 'jax[cuda13]' \
      "${fusedops_framework_packages[@]}" torchvision torchaudio pytest-xdist 'setuptools>=77'
}

# configure <source dir> <build dir> [cmake arguments...]: prints CMake's output only if it fails.
configure() {
  local source=$1 directory=$2 log
  shift 2
  need_cmake || return
  # A cache that was made with another compiler or other arguments would keep them.
  local settings="$source $* ${CXX-}"
  [[ $(cat "$directory/settings" 2>/dev/null) == "$settings" ]] || rm -f "$directory/CMakeCache.txt"
  log=$(cmake -S "$source" -B "$directory" -G Ninja --no-warn-unused-cli "$@" 2>&1) || fail "$log" || return
  echo "$settings" >"$directory/settings"
}

# configure_for <build dir> <host|cuda|hip> [cmake arguments...]
configure_for() {
  local directory=$1 backend=$2 defaults=()
  shift 2
  "need_$backend" || return
  if [[ $backend == cuda ]]; then
    defaults=(-DCMAKE_CUDA_COMPILER="$CUDACXX")
    has_gpu || defaults+=(-DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-90a}")
  elif [[ $backend == hip ]]; then
    # Plain C++ must use the same standard library, and the assembled toolchain has its own.
    defaults=(-DCMAKE_{CXX,HIP}_COMPILER="$HIPCXX" -DCMAKE_HIP_FLAGS="$HIPFLAGS")
    [[ -z ${FUSEDOPS_HIP_TARGET-} ]] || defaults+=(-DCMAKE_HIP_ARCHITECTURES="$FUSEDOPS_HIP_TARGET")
  fi
  configure "$fusedops_root" "$directory" -DFUSEDOPS_BACKEND="$backend" "${defaults[@]}" "$@"
}

# build <build dir> [targets...]
build() {
  local directory=$1
  shift
  cmake --build "$directory" --parallel "$(job_count)" --target "${@:-all}"
}

# nproc obeys OpenMP's limits, which machines for training often set to one.
job_count() {
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)}"
}
