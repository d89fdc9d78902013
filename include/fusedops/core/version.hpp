// The library's version. CMake reads its own from these lines.
#pragma once

#define FUSEDOPS_VERSION_MAJOR 0
#define FUSEDOPS_VERSION_MINOR 1
#define FUSEDOPS_VERSION_PATCH 0
