# From the project's root:
#   rattler-build build --recipe packaging/conda --channel conda-forge --output-dir build/conda
context:
  # The tests fail unless include/fusedops/core/version.hpp agrees.
  version: "0.1.0"

package:
  name: fusedops
  version: ${{ version }}

source:
  path: ../..
  filter:
    include: [CMakeLists.txt, LICENSE, cmake/**, include/**]

build:
  number: 0
  # Headers and CMake files, which are the same on every platform.
  noarch: generic
  script:
    - cmake -S . -B build -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX"
    - cmake --install build

# Nothing is required at run time: which of CUDA, ROCm, Boost and MPI a program needs depends on what it includes.
requirements:
  build:
    - cmake >=3.24
    - ninja

tests:
  - package_contents:
      files:
        - include/fusedops/ops/norm/rms_norm.hpp
        - share/cmake/fusedops/fusedops-config.cmake

  # Without Boost, as for a user of a GPU. The machine may have a copy, so CMake is told not to look.
  - requirements:
      run: [cmake >=3.24, ninja, cxx-compiler]
    files:
      recipe: [test/]
    script:
      - cmake -S test -B build -G Ninja -DVERSION=${{ version }} -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON

  - requirements:
      run: [cmake >=3.24, ninja, cxx-compiler, libboost-devel]
    files:
      recipe: [test/]
    script:
      - cmake -S test -B build -G Ninja -DVERSION=${{ version }} -DHOST=ON
      - cmake --build build
      - build/normalize

about:
  summary: Fused training kernels for NVIDIA and AMD GPUs, as a header-only C++17 library
  description: |
    CMake's find_package(fusedops) gives the target fusedops::fusedops, for CUDA and HIP sources.
    Its component host runs the same kernels on the CPU, and needs libboost-devel.
  license: MIT
  license_file: LICENSE
