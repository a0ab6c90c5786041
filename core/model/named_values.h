#pragma once

#include <span>
#include <string>

#include "core/model/model.h"

namespace learnd {

// Makes the lists of a description, and keeps them together within Model::Describe's limit.
class NamedValueLists {
 public:
  explicit NamedValueLists(size_t lists);

  // An object from name to value, in the given order, with the largest values in size that fit.
  // A value that has an empty name is skipped.
  Json Make(std::span<const std::string> names, std::span<const double> values);
  // The parts of Make. The first gives the indices, in order, of those that fit by their `sizes`.
  std::vector<size_t> Choose(std::span<const std::string> names, std::span<const double> sizes);
  static Json Object(std::span<const std::string> names, std::span<const double> values,
                     std::span<const size_t> chosen);
  // Says in `description` how many values did not fit, if any.
  void NoteLeftOut(Json& description) const;

 private:
  size_t bytes_in_list_;
  size_t left_out_ = 0;
};

}  // namespace learnd
