#pragma once

#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/features/mail/identity.h"
#include "core/learners/spam/shared_layer.h"
#include "core/learners/spam/users.h"

namespace learnd {

// One user's current label for one message.
struct Record {
  MailIdentity identity{};
  UserId user = kAdministrator;
  bool spam = false;
  bool shared = false;  // Whether `lesson` was applied.
  float personal_step = 0;
  Lesson lesson;
};

// A message whose features are kept, so that it can be learned again.
struct Example {
  MailFeatures features;
  // Learned among so many of its own label that nothing of the other has been weighed against it.
  bool one_sided = false;
};

// The feedback that the filter remembers, numbered in order of arrival, and the features of the
// latest messages of each label.
class Ledger {
 public:
  static constexpr size_t kExamplesOfALabel = 1000;

  absl::Status Load(const StateReader& state, int bits);
  void Save(StateWriter state) const;

  size_t size() const { return records_.size(); }
  uint64_t oldest() const { return records_.begin()->first; }
  uint64_t next() const { return records_.empty() ? 1 : records_.rbegin()->first + 1; }
  std::optional<uint64_t> Find(const MailIdentity& identity, UserId user) const;
  auto& record(this auto& self, uint64_t number) { return self.records_.at(number); }
  // Null if the features are not kept.
  Example* example(uint64_t number);
  // The number of an example of this label, a one-sided one if there is any, as `draw` decides.
  std::optional<uint64_t> ChooseExample(bool spam, bool only_one_sided, uint64_t draw) const;

  // As number next().
  void Add(const Record& record, std::optional<Example> example);
  void Remove(uint64_t number);

  size_t MemoryBytes() const;

 private:
  using Key = std::pair<MailIdentity, UserId>;
  using Examples = std::vector<std::pair<uint64_t, Example>>;  // In order of number.

  void Insert(uint64_t number, const Record& record, std::optional<Example> example);
  Examples::iterator FindExample(uint64_t number, bool spam);

  std::map<uint64_t, Record> records_;
  absl::flat_hash_map<Key, uint64_t> numbers_;
  std::array<Examples, 2> examples_;  // Of ham and of spam.
};

}  // namespace learnd
