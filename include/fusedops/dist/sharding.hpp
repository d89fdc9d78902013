// How each op's tensors may be split across ranks, as constexpr data. docs/sharding.md is the manual.
//
// This is plain C++: it needs no back end, so a binding can include it with any compiler.
#pragma once

#include "sharding/attention_rules.hpp"
#include "sharding/check.hpp"
#include "sharding/elementwise_rules.hpp"
#include "sharding/fusions.hpp"
#include "sharding/product_rules.hpp"
#include "sharding/quantized.hpp"
#include "sharding/row_rules.hpp"
#include "sharding/shardy.hpp"
