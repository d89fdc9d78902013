#include "pins.hpp"

int main() { return api::failures == 0 ? 0 : 1; }
