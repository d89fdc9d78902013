// All the test cases that apply to every op on matrices. The including file defines `variants_under_test`.
#pragma once

#include "arguments.hpp"
#include "execution.hpp"
#include "shapes.hpp"
