// The lasting path of `tensor_list`, for code that builds lists and calls no op. The layers below ops/ may move.
#pragma once

#include "../../device/tensor_list/tensor_list.hpp"
