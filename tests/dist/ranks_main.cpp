// doctest's runner for the suites that run under mpirun.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <mpi.h>

#include <iostream>

namespace {

/// A rank that has failed may have left a collective out, and the others would wait for it for ever.
struct abort_on_failure : doctest::ConsoleReporter {
  using ConsoleReporter::ConsoleReporter;

  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    ConsoleReporter::test_case_end(stats);
    if (stats.testCaseSuccess) return;
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::cout << "The failure is of rank " << rank << '\n' << std::flush;
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
};

}  // namespace

REGISTER_REPORTER("ranks", 1, abort_on_failure);

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  doctest::Context tests(argc, argv);
  tests.setOption("reporters", "ranks");
  tests.setOption("minimal", rank != 0);
  const int result = tests.run();
  MPI_Finalize();
  return result;
}
