#pragma once

#include "core/features/unlabelled.h"
#include "core/math/points.h"
#include "core/model/parameters.h"

namespace learnd {

// How a clustering turns rows into points.
class Space {
 public:
  struct Fitted;
  static absl::StatusOr<Fitted> Fit(const Dataset& data, const Parameters& parameters,
                                    const FitContext& context, std::vector<std::string>& notes);
  // Roughly what Fit allocates.
  static size_t EstimateMemory(const Dataset& data, const Parameters& parameters);
  static absl::StatusOr<Space> Load(const StateReader& state, const Schema& inputs);
  void Save(StateWriter state) const;

  size_t width() const { return layout_.width(); }
  size_t sparse_width() const { return layout_.sparse_width(); }

  // Calls `visit` with each block of `rows`. Unless `any_size`, a point out of range is an error.
  absl::Status ForEach(const Table& rows, const Schema& inputs, bool any_size,
                       PredictContext& context, absl::FunctionRef<void(const Points&)> visit) const;
  // The features of a point with all its coordinates, in the input's units.
  std::vector<double> Restore(std::span<const double> coordinates, const FeatureUnits& units) const;
  const Encoder& encoder() const { return encoder_; }
  size_t MemoryBytes() const { return encoder_.MemoryBytes() + layout_.MemoryBytes(); }

 private:
  Space(Encoder encoder, PointLayout layout)
      : encoder_(std::move(encoder)), layout_(std::move(layout)) {}

  Encoder encoder_;
  PointLayout layout_;
};

struct Space::Fitted {
  Signature signature;
  Space space;
  Points points;
};

// Points as columns of a table: "point", with one more coordinate so that it is never empty, and
// "sparse_point".
class PointColumns {
 public:
  explicit PointColumns(size_t width) : width_(width) {}
  void Add(const Points& points);
  void AppendTo(std::vector<NamedColumn>& columns) &&;

  // Nothing if `table` lacks the columns.
  static std::optional<Points> Read(const Table& table);

 private:
  size_t width_;
  std::vector<float> dense_;
  SparseBuilder sparse_;
};

// EncodingParameters after `own`.
std::vector<ParameterSpec> WithEncoding(std::vector<ParameterSpec> own);

}  // namespace learnd
