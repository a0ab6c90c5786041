#pragma once

#include <string>
#include <vector>

#include "core/features/polynomial.h"
#include "core/features/sparse_features.h"
#include "core/model/learner.h"
#include "core/model/task.h"

// What trees test: one double for each row, with NaN for a missing value.

namespace learnd::trees {

struct Feature {
  // The values are stored in models: append only.
  enum class Kind : uint8_t {
    kNumber,     // A number, or an element of a vector.
    kProduct,    // A term of the polynomial of all such numbers.
    kEntry,      // A word of a text, or an index of a sparse vector; 0 where absent.
    kCategory,   // The number of a level, or -1 for an unseen one.
    kNonZero,    // A number that counts as missing within kZeroWidth of 0.
    kCode,       // A category given as a number, less its fraction.
    kFloatCode,  // The same, first rounded to a float. Any negative number is -1.
  };
  static constexpr double kZeroWidth = 1e-35F;

  Kind kind = Kind::kNumber;
  bool had_missing = false;  // In training.
  uint32_t input = 0;
  uint32_t element = 0;

  bool has_levels() const { return kind == Kind::kCategory || kind >= Kind::kCode; }
};

struct FeatureOptions {
  uint32_t degree = 1;
  size_t most_entries = 0;  // Of each text or sparse column.

  static std::vector<ParameterSpec> Declare();
  static FeatureOptions Of(const Parameters& parameters);
  // About as many as Features::Fit would make for the inputs of `data`.
  size_t CountFeatures(const Dataset& data, const Task& task) const;
};

class Features {
 public:
  // Levels are numbered from the commonest, so that nothing depends on their names. `table` is
  // bound to `inputs`.
  static absl::StatusOr<Features> Fit(const Table& table, const Schema& inputs,
                                      FeatureOptions options, const FitContext& context,
                                      std::vector<std::string>& notes);
  // For a model made elsewhere, with `levels` for each input.
  Features(std::vector<Feature> features, std::vector<Levels> levels);
  static absl::StatusOr<Features> Load(const StateReader& state, const Schema& inputs);
  void Save(StateWriter state, const Schema& inputs) const;

  size_t size() const { return features_.size(); }
  const Feature& operator[](size_t index) const { return features_[index]; }
  const Levels& levels(size_t feature) const { return levels_[features_[feature].input]; }
  bool has_products() const { return polynomial_.has_products(); }
  void NoteMissing(size_t feature) { features_[feature].had_missing = true; }
  size_t MemoryBytes() const;

  // Such as "age", "pixels[3]" and "x*z".
  std::vector<std::string> Names(const Schema& inputs) const;

  // What explanations give credit to: a feature, but a text column as a whole.
  struct Terms {
    std::vector<std::string> names;  // All different.
    std::vector<uint32_t> of_feature;
  };
  Terms ListTerms(const Schema& inputs) const;

 private:
  friend class FeatureValues;
  struct EntrySource {
    SparseFeatures reader;
    std::vector<int32_t> features;  // For each of the reader's: its feature here, or -1.
  };

  absl::Status AddEntries(const Table& table, const Schema& inputs, uint32_t input, size_t most,
                          const FitContext& context, std::vector<std::string>& notes);
  absl::Status SetDegree(uint32_t degree);
  bool IsSound(const Feature& feature, const Schema& inputs) const;

  std::vector<Feature> features_;
  std::vector<Levels> levels_;               // By input.
  std::map<uint32_t, EntrySource> entries_;  // By input.
  uint32_t degree_ = 1;
  Polynomial polynomial_;
};

// The features of rows [begin, end) of a bound table, numbered from 0. Both must outlive it.
class FeatureValues {
 public:
  FeatureValues(const Features& features, const Table& table, size_t begin, size_t end);

  size_t rows() const { return rows_; }
  size_t unseen_categories() const { return unseen_; }
  void Read(size_t feature, size_t begin, size_t end, double* out) const;
  double At(size_t feature, size_t row) const {
    double value = 0;
    Read(feature, row, row + 1, &value);
    return value;
  }

 private:
  struct Entry {
    uint32_t row;
    float value;
  };

  void FindEntries();
  void FindProducts();
  void ReadNumbers(const Feature& feature, size_t begin, size_t end, double* out) const;

  const Features& features_;
  const Table& table_;
  size_t first_;
  size_t rows_;
  size_t unseen_ = 0;
  std::vector<std::vector<int32_t>> levels_;  // By input.
  std::vector<size_t> entry_starts_;          // By feature.
  std::vector<Entry> entries_;
  std::vector<double> products_;  // Row after row.
};

}  // namespace learnd::trees
