#pragma once

#include <optional>

#include "core/features/levels.h"
#include "core/features/polynomial.h"
#include "core/features/scaler.h"
#include "core/math/matrix.h"

namespace learnd {

// Turns number, ordinal and vector columns into imputed and scaled polynomial terms. Every table
// given to it is bound to the schema.
class DenseFeatures {
 public:
  static absl::StatusOr<DenseFeatures> Fit(const Table& table, const Schema& schema,
                                           const EncodingOptions& options,
                                           std::span<const double> weights,
                                           const FitContext& context);
  static absl::StatusOr<DenseFeatures> Load(const StateReader& state, const Schema& schema);
  void Save(StateWriter state) const;

  size_t width() const { return polynomial_.size(); }
  bool has_intercept() const { return intercept_; }
  // Whether one of the schema's columns is read here.
  bool Reads(size_t column) const;

  // Writes rows [begin, end) as the dense part of a RowBlock, and returns how many ordinal cells
  // had an unknown level.
  size_t Read(const Table& table, size_t begin, size_t end, double* out) const;

  std::vector<std::string> Names(const Schema& schema) const;
  // Each feature as a sum of terms in the input's units.
  std::vector<std::vector<Polynomial::Multiple>> InInputUnits() const;
  bool has_products() const { return polynomial_.has_products(); }
  // The factor by which an input was multiplied. 1 if there are products.
  double Factor(size_t feature) const { return has_products() ? 1 : input_scaler_.scale[feature]; }
  // As Matrix's.
  double Offset(size_t feature) const;
  std::optional<Matrix::Bytes> bytes(const Table& table) const;
  size_t MemoryBytes() const;

 private:
  struct Scalar {
    size_t column;
    Levels levels;  // Empty for a number.
  };
  struct Vector {
    size_t column;
    size_t width;
    std::vector<std::string> element_names;  // Empty, or one for each element.
  };

  size_t stride() const { return PadRow(width() + 1); }
  size_t CountInputs() const;
  // The first step of Read: the inputs alone, scaled by input_scaler_.
  size_t ReadInputs(const Table& table, size_t begin, size_t end, double* out, size_t stride) const;
  // Reads and scales a group of scalars in one go, unless one is not stored in order as T.
  template <class T>
  bool ReadGroup(const Table& table, size_t first, size_t begin, size_t end, double* out,
                 size_t stride) const;
  // Reads one without scaling it, and returns how many of its cells had an unseen level.
  static size_t ReadScalar(const Table& table, const Scalar& scalar, size_t begin, size_t end,
                           double* out, size_t stride);
  absl::Status CheckOrdinals(const Table& table, const Schema& schema) const;
  absl::Status FitInputScaler(const Table& table, const Schema& schema,
                              const EncodingOptions& options, std::span<const double> weights,
                              const FitContext& context);
  absl::Status FitTermScaler(const Table& table, const Schema& schema,
                             const EncodingOptions& options, std::span<const double> weights,
                             const FitContext& context);

  // The inputs are the scalars and then the vectors' elements.
  std::vector<Scalar> scalars_;
  std::vector<Vector> vectors_;
  Scaler input_scaler_;
  uint32_t degree_ = 1;
  Polynomial polynomial_;
  Scaler term_scaler_;  // Empty if there are no products.
  bool intercept_ = true;
};

}  // namespace learnd
