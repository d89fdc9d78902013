// Scaling modes: tags that say how a tensor's stored values relate to the real ones.
#pragma once

#include "../core/config.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The stored values are the real ones. Every plain view has this mode.
struct unscaled {};

FUSEDOPS_END_NAMESPACE
