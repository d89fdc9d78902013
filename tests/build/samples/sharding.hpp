// The free variables of docs/sharding.md.
#pragma once

#include "common.hpp"

namespace samples::sharding_page {

namespace sh = fo::sharding;

struct page : any_page {
  using mode = fo::block_scaled<1, 128>;
  sh::rule rule;
};

}  // namespace samples::sharding_page
