// For the short examples: random inputs, and a sum with which to check results. Both work on the CPU.
#pragma once

#include <algorithm>
#include <random>

#include "managed.hpp"

template <class T>
void randomize(fo::matrix_view<T> matrix, float deviation) {
  static std::mt19937 generator;
  std::normal_distribution<float> normal(0, deviation);
  std::generate_n(matrix.data, matrix.rows * matrix.cols, [&] { return T(normal(generator)); });
}

template <class A, class B>
double dot(fo::matrix_view<A> a, fo::matrix_view<B> b) {
  double sum = 0;
  for (fo::index_t i = 0; i < a.rows * a.cols; ++i)
    sum += static_cast<float>(a.data[i]) * static_cast<float>(b.data[i]);
  return sum;
}
