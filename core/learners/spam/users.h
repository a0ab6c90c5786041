#pragma once

#include <map>
#include <vector>

#include "core/learners/spam/experts.h"

namespace learnd {

// A hash of a user's name. Feedback that names no user is the administrator's.
using UserId = uint64_t;
inline constexpr UserId kAdministrator = 0;
UserId IdOfUser(absl::string_view name);

// What one user's feedback adds to the shared score, for that user alone: a small linear model
// on the message's features, weighted by their rarity. Slight resemblances count for nothing.
class PersonalLayer {
  friend class Users;

 public:
  static constexpr size_t kCells = 1 << 14;

  double Score(const MailFeatures& features, const Experts& experts) const;
  // The step after which the message has its label for this user with room to spare, even if
  // others change the shared layer's mind. `margin` is the shared score less the threshold.
  float Plan(const MailFeatures& features, const Experts& experts, bool spam, double margin) const;
  // Taking a step back is exact if `experts` is as it was.
  void Apply(const MailFeatures& features, const Experts& experts, float step, Direction direction);

 private:
  double DeadZone(bool spam) const;
  double Sum(const MailFeatures& features, const Experts& experts) const;

  std::vector<int16_t> cells_ = std::vector<int16_t>(kCells);
  double drift_ = 0;  // What the steps add to the sum of an unrelated message, on average.
};

// How far one user may still move the shared layer. The unit is about one message's worth of a
// change of mind. In any period a user spends at most kAllowance plus half of what all the others
// spend, and so never has more than about a third of the say.
struct Influence {
  static constexpr double kAllowance = 5;

  double credit = kAllowance;
  double others_spent = 0;  // When the credit was last brought up to date.
  double spent = 0;
  double messages = 0;  // That are in the shared layer.

  // Whether the credit covers `cost`, when everybody together has spent `all_spent`.
  bool Affords(double cost, double all_spent);
};

struct User {
  PersonalLayer layer;
  Influence influence;
  uint64_t first_record = 0;  // Earlier records belong to a layer that has been dropped.
  uint64_t last_record = 0;
};

// The users who have given feedback, up to a number. The one who has been silent for longest
// makes room for a new one.
class Users {
 public:
  explicit Users(size_t most) : most_(most) {}
  absl::Status Load(const StateReader& state);
  void Save(StateWriter state) const;

  const User* Find(UserId id) const;
  User* Find(UserId id) { return const_cast<User*>(std::as_const(*this).Find(id)); }
  // The user who gives the feedback that is numbered `record`.
  User& Touch(UserId id, uint64_t record);

  size_t size() const { return users_.size(); }
  size_t MemoryBytes() const { return size() * (2 * PersonalLayer::kCells + sizeof(User)); }

 private:
  size_t most_;
  std::map<UserId, User> users_;
};

}  // namespace learnd
