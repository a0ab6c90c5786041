#include "core/learners/spam/users.h"

#include <bit>
#include <cstring>

#include "core/features/text.h"

namespace learnd {
namespace {

constexpr float kUnits = 0x1p11;
constexpr double kDeadZone = 4;
constexpr double kMargin = 6;
constexpr double kLargestStep = 30;
constexpr double kLargestNeedlessDrift = 1;
constexpr double kShareOfOthers = 0.5;

struct Size {
  float length = 0;
  float commonness = 0;  // The cosine with an average message.
};

// Calls visit(cell, value) for each feature, and measures the vector of values. A value is the
// feature's inverse document frequency, in whole bits, with a sign that makes collisions cancel.
template <class Visit>
Size ForEachValue(const MailFeatures& features, const Experts& experts, const Visit& visit) {
  const uint64_t messages = experts.messages(false) + experts.messages(true) + 1;
  const int most = std::bit_width(messages);
  int64_t squares = 1;
  int64_t shared = 0;
  for (const uint32_t index : features.indices) {
    const int64_t frequency = experts.frequency(index);
    const int64_t rarity = std::max<int>(0, most - std::bit_width<uint64_t>(frequency));
    const uint32_t hash = index * 0x9E3779B1;
    visit(hash >> (32 - std::countr_zero(PersonalLayer::kCells)),
          index % 2 == 0 ? rarity : -rarity);
    squares += rarity * rarity;
    shared += rarity * rarity * std::max<int64_t>(0, frequency - 1);
  }
  const auto total = static_cast<float>(squares);
  return {std::sqrt(total), static_cast<float>(shared) / (total * static_cast<float>(messages))};
}

}  // namespace

UserId IdOfUser(absl::string_view name) {
  return name.empty() ? kAdministrator : StableHash(name) | 1;
}

double PersonalLayer::Sum(const MailFeatures& features, const Experts& experts) const {
  int64_t sum = 0;
  const Size size = ForEachValue(features, experts,
                                 [&](size_t cell, int64_t value) { sum += cells_[cell] * value; });
  return static_cast<double>(sum) / (size.length * kUnits);
}

// Wider on the side that most of the user's feedback is on.
double PersonalLayer::DeadZone(bool spam) const {
  return kDeadZone + std::max(0.0, spam ? drift_ : -drift_);
}

double PersonalLayer::Score(const MailFeatures& features, const Experts& experts) const {
  const double sum = Sum(features, experts);
  return sum - std::clamp(sum, -DeadZone(false), DeadZone(true));
}

float PersonalLayer::Plan(const MailFeatures& features, const Experts& experts, bool spam,
                          double margin) const {
  const double label = spam ? 1 : -1;
  // Agreeing with the shared verdict is no reason to lean still further to one side.
  const double sum = label * Sum(features, experts);
  if (label * margin > 0 && sum > -kDeadZone && label * drift_ > kLargestNeedlessDrift) return 0;
  const double wanted = DeadZone(spam) + kMargin + std::max(0.0, -label * margin);
  return static_cast<float>(label * std::clamp(wanted - sum, 0.0, kLargestStep));
}

void PersonalLayer::Apply(const MailFeatures& features, const Experts& experts, float step,
                          Direction direction) {
  if (step == 0) return;
  const Size size = ForEachValue(features, experts, [](size_t /*cell*/, int64_t /*value*/) {});
  Move(drift_, double{step * size.commonness}, direction);
  const float scale = step * kUnits / size.length;
  ForEachValue(features, experts, [&](size_t cell, int64_t value) {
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
  ASSIGN_OR_RETURN(const auto numbers_of_all, state.Array<double>("numbers", 5 * ids.size()));
  if (!AreModerate(numbers_of_all)) return state.Damaged("a user has a number that is not finite");
  if (ids.size() > most_) return state.Damaged("it has too many users");
  for (size_t i = 0; i < ids.size(); ++i) {
    ASSIGN_OR_RETURN(const auto layer,
                     state.Array<uint8_t>(absl::StrCat("layer", i), 2 * PersonalLayer::kCells));
    const double* numbers = &numbers_of_all[5 * i];
    User& user = users_[ids[i]];
    user.influence = {numbers[0], numbers[1], numbers[2], numbers[3]};
    user.first_record = records[2 * i];
    user.last_record = records[2 * i + 1];
    user.layer.drift_ = numbers[4];
    std::memcpy(user.layer.cells_.data(), layer.data(), layer.size());
  }
  return absl::OkStatus();
}

void Users::Save(StateWriter state) const {
  std::vector<uint64_t> ids;
  std::vector<uint64_t> records;
  std::vector<double> numbers;
  for (const auto& [id, user] : users_) {
    const auto* cells = reinterpret_cast<const uint8_t*>(user.layer.cells_.data());
    state.Array(absl::StrCat("layer", ids.size()), std::span(cells, 2 * PersonalLayer::kCells));
    ids.push_back(id);
    records.insert(records.end(), {user.first_record, user.last_record});
    const auto& [credit, others_spent, spent, messages] = user.influence;
    numbers.insert(numbers.end(), {credit, others_spent, spent, messages, user.layer.drift_});
  }
  state.Array("ids", ids);
  state.Array("records", records);
  state.Array("numbers", numbers);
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
