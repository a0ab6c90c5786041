#include "core/learners/spam/users.h"

#include <bit>

#include "core/features/text.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

constexpr float kUnits = 0x1p11;
constexpr double kDeadZone = 4;
constexpr double kMargin = 6;
constexpr double kLargestStep = 30;
constexpr double kShareOfOthers = 0.5;

// Calls visit(cell, value) for each feature, and returns the length of the vector of values. A
// value is the feature's inverse document frequency, in whole bits, with a sign that makes
// collisions cancel.
template <class Visit>
float ForEachValue(const MailFeatures& features, const Experts& experts, const Visit& visit) {
  const int most = std::bit_width(experts.messages(false) + experts.messages(true) + 1);
  int64_t squares = 0;
  for (const uint32_t index : features.indices) {
    const int rarity = std::max<int>(0, most - std::bit_width<uint64_t>(experts.frequency(index)));
    const uint32_t hash = index * 0x9E3779B1;
    visit(hash >> (32 - std::countr_zero(PersonalLayer::kCells)),
          index % 2 == 0 ? rarity : -rarity);
    squares += static_cast<int64_t>(rarity) * rarity;
  }
  return std::sqrt(static_cast<float>(std::max<int64_t>(1, squares)));
}

}  // namespace

UserId IdOfUser(absl::string_view name) {
  return name.empty() ? kAdministrator : StableHash(name) | 1;
}

double PersonalLayer::Sum(const MailFeatures& features, const Experts& experts) const {
  int64_t sum = 0;
  const float length = ForEachValue(
      features, experts, [&](size_t cell, int64_t value) { sum += cells_[cell] * value; });
  return static_cast<double>(sum) / (length * kUnits);
}

double PersonalLayer::Score(const MailFeatures& features, const Experts& experts) const {
  return SoftThreshold(Sum(features, experts), kDeadZone);
}

float PersonalLayer::Plan(const MailFeatures& features, const Experts& experts, bool spam,
                          double margin) const {
  const double label = spam ? 1 : -1;
  const double wanted = kDeadZone + kMargin + std::max(0.0, -label * margin);
  return static_cast<float>(label *
                            std::clamp(wanted - label * Sum(features, experts), 0.0, kLargestStep));
}

void PersonalLayer::Apply(const MailFeatures& features, const Experts& experts, float step,
                          Direction direction) {
  if (step == 0) return;
  const float scale = step * kUnits / ForEachValue(features, experts, [](size_t, int) {});
  ForEachValue(features, experts, [&](size_t cell, int value) {
    Move(cells_[cell], scale * static_cast<float>(value), direction);
  });
}

bool Influence::Affords(double cost, double all_spent) {
  const double others_now = all_spent - spent;
  credit = std::min(kAllowance, credit + kShareOfOthers * (others_now - others_spent));
  others_spent = others_now;
  return credit >= cost;
}

absl::Status Users::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto ids, state.Array<uint64_t>("ids"));
  ASSIGN_OR_RETURN(const auto records, state.Array<uint64_t>("records", 2 * ids.size()));
  ASSIGN_OR_RETURN(const auto influence, state.Array<double>("influence", 4 * ids.size()));
  if (ids.size() > most_) return state.Damaged("it has too many users");
  for (size_t i = 0; i < ids.size(); ++i) {
    ASSIGN_OR_RETURN(const auto layer,
                     state.Array<uint8_t>(absl::StrCat("layer", i), 2 * PersonalLayer::kCells));
    const double* numbers = &influence[4 * i];
    User& user = users_[ids[i]];
    user.influence = {numbers[0], numbers[1], numbers[2], numbers[3]};
    user.first_record = records[2 * i];
    user.last_record = records[2 * i + 1];
    std::ranges::copy(layer, user.layer.bytes().begin());
  }
  return absl::OkStatus();
}

void Users::Save(StateWriter state) const {
  std::vector<uint64_t> ids;
  std::vector<uint64_t> records;
  std::vector<double> influence;
  for (const auto& [id, user] : users_) {
    state.Array(absl::StrCat("layer", ids.size()), user.layer.bytes());
    ids.push_back(id);
    records.insert(records.end(), {user.first_record, user.last_record});
    const auto& [credit, others_spent, spent, messages] = user.influence;
    influence.insert(influence.end(), {credit, others_spent, spent, messages});
  }
  state.Array("ids", ids);
  state.Array("records", records);
  state.Array("influence", influence);
}

const User* Users::Find(UserId id) const {
  const auto found = users_.find(id);
  return found == users_.end() ? nullptr : &found->second;
}

User& Users::Touch(UserId id, uint64_t record) {
  if (!users_.contains(id)) {
    if (users_.size() >= most_) {
      users_.erase(std::ranges::min_element(
          users_, {}, [](const auto& entry) { return entry.second.last_record; }));
    }
    users_[id].first_record = record;
  }
  User& user = users_[id];
  user.last_record = record;
  return user;
}

}  // namespace learnd
