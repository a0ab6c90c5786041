#include "core/math/student_t.h"

#include <cmath>
#include <numbers>

namespace learnd {
namespace {

// Newton's method from 0 on a rising concave function, where it never overshoots.
template <class Step>
double ClimbToRoot(const Step& step) {
  double x = 0;
  for (int round = 0; round < 100; ++round) {
    const double change = step(x);
    if (!(change > 1e-15 * x)) break;
    x += change;
  }
  return x;
}

double NormalCriticalValue(double coverage) {
  return std::numbers::sqrt2 * ClimbToRoot([&](double x) {
           return (std::erfc(x) - (1 - coverage)) * std::exp(x * x) / std::numbers::inv_sqrtpi / 2;
         });
}

// The integral of cos^power from 0 to `angle`, by the reduction formula.
double CosineIntegral(size_t power, double angle) {
  const double sine = std::sin(angle);
  const double cosine = std::cos(angle);
  double integral = power % 2 == 0 ? angle : sine;
  double term = power % 2 == 0 ? sine * cosine : sine * cosine * cosine;
  for (size_t m = 2 + power % 2; m <= power; m += 2) {
    integral = (term + static_cast<double>(m - 1) * integral) / static_cast<double>(m);
    term *= cosine * cosine;
  }
  return integral;
}

}  // namespace

double StudentCriticalValue(double coverage, size_t degrees) {
  const auto v = static_cast<double>(degrees);
  if (degrees > 500) {
    // Fisher's expansion about the normal value (Abramowitz and Stegun, 26.7.5).
    const double z = NormalCriticalValue(coverage);
    const double s = z * z;
    const double first = (s + 1) / 4;
    const double second = ((5 * s + 16) * s + 3) / 96;
    const double third = (((3 * s + 19) * s + 17) * s - 15) / 384;
    return z * (1 + (first + (second + third / v) / v) / v);
  }
  // With t = sqrt(v) tan(angle), the density of the angle is in proportion to cos^(v - 1).
  const double wanted = coverage * CosineIntegral(degrees - 1, std::numbers::pi / 2);
  const double angle = ClimbToRoot([&](double x) {
    return (wanted - CosineIntegral(degrees - 1, x)) / std::pow(std::cos(x), v - 1);
  });
  return std::sqrt(v) * std::tan(std::fmin(angle, std::numbers::pi / 2));
}

}  // namespace learnd
