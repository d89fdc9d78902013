// doctest's runner. It is plain C++, so that one object file serves the suites of every back end.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
