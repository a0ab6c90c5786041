#include "core/learners/online/vocabulary.h"

#include "core/features/text.h"

namespace learnd {

ParameterSpec BitsParameter() {
  return {.name = "bits",
          .type = ParameterSpec::Type::kInteger,
          .default_value = "20",
          .help =
              "The first 2^bits categories, words and sparse indices are kept apart. Later ones "
              "share their places, so that memory stops growing.",
          .min = 4,
          .max = 24};
}

// Arrays cost memory for indices that never come, so there are only a few, of limited length.
bool Vocabulary::IsDirect(const Term& term) const {
  return inputs_[term.input].type == ColumnType::kSparse &&
         term.index < (size_t{1} << 21) / inputs_.size();
}

uint64_t Vocabulary::Key(const Term& term) const {
  if (IsCategory(term.input)) return StableHash(term.category, term.input);
  return uint64_t{term.input} << 32 | term.index;
}

uint32_t Vocabulary::Find(const Term& term) const {
  if (IsDirect(term)) {
    return term.index < direct_[term.input].size() ? direct_[term.input][term.index] : kAbsent;
  }
  const auto found = ids_.find(Key(term));
  return found == ids_.end() ? kAbsent : found->second;
}

uint32_t Vocabulary::SharedId(const Term& term) const {
  return StableHash({}, Key(term)) & (capacity_ - 1);
}

uint32_t Vocabulary::Add(const Term& term) {
  if (full()) return SharedId(term);
  const auto id = static_cast<uint32_t>(size());
  if (IsDirect(term)) {
    std::vector<uint32_t>& ids = direct_[term.input];
    if (term.index >= ids.size()) ids.resize(term.index + 1, kAbsent);
    ids[term.index] = id;
  } else {
    ids_.emplace(Key(term), id);
  }
  entries_.push_back({term.input, term.index});
  if (IsCategory(term.input)) {
    entries_.back().index = categories_.size();
    categories_.emplace_back(term.category);
  }
  return id;
}

void Vocabulary::Truncate(size_t size) {
  for (; entries_.size() > size; entries_.pop_back()) {
    const Term last = term(entries_.size() - 1);
    if (IsDirect(last)) {
      direct_[last.input][last.index] = kAbsent;
    } else {
      ids_.erase(Key(last));
    }
    if (IsCategory(last.input)) categories_.pop_back();
  }
}

Vocabulary::Term Vocabulary::term(uint32_t id) const {
  const auto [input, index] = entries_[id];
  return IsCategory(input) ? Term{input, 0, categories_[index]} : Term{input, index};
}

std::vector<std::string> Vocabulary::Names(size_t count) const {
  std::vector<std::string> names(std::min(count, size()));
  for (uint32_t id = 0; id < names.size(); ++id) {
    const auto [input, index, category] = term(id);
    const Field& field = inputs_[input];
    if (field.type == ColumnType::kSparse) names[id] = absl::StrCat(field.name, "[", index, "]");
    if (field.type == ColumnType::kCategory) names[id] = absl::StrCat(field.name, "=", category);
  }
  return names;
}

void Vocabulary::Save(StateWriter state) const {
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> indices;
  for (const Entry& entry : entries_) {
    inputs.push_back(entry.input);
    indices.push_back(entry.index);
  }
  state.Array("inputs", inputs);
  state.Array("indices", indices);
  state.Texts("categories", categories_);
}

absl::Status Vocabulary::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto inputs, state.Array<uint32_t>("inputs"));
  ASSIGN_OR_RETURN(const auto indices, state.Array<uint32_t>("indices", inputs.size()));
  ASSIGN_OR_RETURN(const auto categories, state.Texts("categories"));
  if (inputs.size() > capacity_) return state.Damaged("it has too many features");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] >= inputs_.size()) return state.Damaged("a feature belongs to no input");
    if (!IsCategory(inputs[i])) {
      Add({inputs[i], indices[i]});
    } else if (indices[i] == categories_.size() && indices[i] < categories.size()) {
      Add({inputs[i], 0, categories[indices[i]]});
    } else {
      return state.Damaged("a category has no name");
    }
  }
  return absl::OkStatus();
}

size_t Vocabulary::MemoryBytes() const {
  size_t bytes = ids_.capacity() * (sizeof(*ids_.begin()) + 1) +
                 entries_.capacity() * sizeof(Entry) + categories_.capacity() * sizeof(std::string);
  for (const std::vector<uint32_t>& ids : direct_) bytes += ids.capacity() * sizeof(uint32_t);
  return bytes;
}

}  // namespace learnd
