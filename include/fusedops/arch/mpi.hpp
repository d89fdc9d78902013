// MPI's header. Only dist/mpi.hpp includes this.
#pragma once

#include <mpi.h>
