#pragma once

#include <cstddef>

namespace learnd {

// The t for which Student's distribution with `degrees` >= 1 of freedom has `coverage`, which is
// between 0 and 1, within [-t, t].
double StudentCriticalValue(double coverage, size_t degrees);

}  // namespace learnd
