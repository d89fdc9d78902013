// The sharding rules against the ops that they describe. One file, because the families share most of their headers.
#include "sharding/activation_cases.hpp"
#include "sharding/attention_cases.hpp"
#include "sharding/product_cases.hpp"
#include "sharding/quantize_cases.hpp"
#include "sharding/row_cases.hpp"
