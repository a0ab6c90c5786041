#include "core/learners/recommender/recommender.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/data/groups.h"
#include "core/data/mail_rows.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/suggestions.h"
#include "core/learners/online/row_updates.h"
#include "core/learners/recommender/factorisation.h"
#include "core/math/quick_random.h"
#include "core/math/random.h"
#include "core/model/basic_model.h"

// Two factorisations, both fitted by stochastic gradient descent. One learns which items a user
// picks at all, by Bayesian personalised ranking (Rendle and others, 2009). The other minimises the
// squared error of standardised ratings, with the first's item factors as its prior: most items
// have too few ratings to be placed by their values alone.

namespace learnd {
namespace {

using kernels::Rating;

constexpr char kName[] = "recommender";
constexpr uint32_t kRuleVersion = 1;
constexpr float kChoiceRate = 0.08F;
constexpr float kChoiceL2 = 0.02F;
constexpr float kRatingWeight = 0.5F;  // In a list's score.
// A bias learned from n ratings is shrunk as if this many more had been average.
constexpr float kPriorRatings = 5;

const Schema& Roles() {
  static const Schema roles = {{kUserRole, ColumnType::kCategory},
                               {kItemRole, ColumnType::kCategory},
                               {kTargetRole, ColumnType::kNumber}};
  return roles;
}

std::vector<ParameterSpec> Specs() {
  using enum ParameterSpec::Type;
  return {
      {"factors", kInteger, "60",
       "Numbers that describe each user and item; 0 leaves biases alone.", 0, 1000},
      {"epochs", kInteger, "25", "Passes over the data in training.", 1, 1e5},
      {"learning_rate", kReal, "0.015", "The size of a step on a rating.", 1e-6, 0.1},
      {"l2", kReal, "0.1", "The penalty on the squares of the factors, at each rating.", 0, 100}};
}

absl::Status CheckRow(const Table& roles, size_t row) {
  if (roles.column(0).code(row) < 0) return Invalid("the user is missing");
  if (roles.column(1).code(row) < 0) return Invalid("the item is missing");
  return CheckAmount("rating", roles.column(2).number(row));
}

// Of the ratings so far.
struct RatingScale {
  void Add(double rating) {
    low = count == 0 ? rating : std::min(low, rating);
    high = count == 0 ? rating : std::max(high, rating);
    const double change = rating - mean;
    mean += change / ++count;
    squares += change * (rating - mean);
  }
  double deviation() const { return squares > 0 ? std::sqrt(squares / count) : 1; }
  float Standardise(double rating) const {
    return static_cast<float>((rating - mean) / deviation());
  }
  double Restore(float score) const {
    return std::max(low, std::min(high, mean + score * deviation()));
  }

  double count = 0;
  double mean = 0;
  double squares = 0;
  double low = 0;
  double high = 0;
};

class Recommender final : public BasicModel<OnlineModel> {
 public:
  Recommender(Signature signature, Parameters parameters, uint64_t seed)
      : BasicModel(kName, std::move(signature)),
        parameters_(std::move(parameters)),
        seed_(seed),
        ratings_(parameters_.Integer("factors"), 2 * seed),
        choices_(parameters_.Integer("factors"), 2 * seed + 1) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, RecommendationTask()));
    ASSIGN_OR_RETURN(Parameters parameters, LoadParameters(state, Specs()));
    ASSIGN_OR_RETURN(const uint64_t seed, state.Scalar<uint64_t>("seed"));
    auto model = std::make_unique<Recommender>(std::move(signature), std::move(parameters), seed);
    RETURN_IF_ERROR(model->LoadParts(state));
    return model;
  }

  absl::StatusOr<size_t> Fit(const Table& rows, FitContext& context) {
    ASSIGN_OR_RETURN(const Table roles, Extract(rows));
    std::vector<Rating> all;
    std::vector<int32_t> users(roles.column(0).dictionary().size(), kMissingCode);
    std::vector<int32_t> items(roles.column(1).dictionary().size(), kMissingCode);
    std::vector<double> values;
    for (size_t row = 0; row < roles.rows(); ++row) {
      const double value = roles.column(2).number(row);
      if (roles.column(0).code(row) < 0 || roles.column(1).code(row) < 0 || std::isnan(value))
        continue;
      if (const absl::Status bad = CheckAmount("rating", value); !bad.ok()) {
        return WithContext(absl::StrCat("row ", row + 1), bad);
      }
      int32_t& user = users[roles.column(0).code(row)];
      int32_t& item = items[roles.column(1).code(row)];
      if (user < 0) user = users_.Add(roles.column(0).text(row));
      if (item < 0) item = items_.Add(roles.column(1).text(row));
      all.push_back({static_cast<uint32_t>(user), static_cast<uint32_t>(item)});
      values.push_back(value);
      scale_.Add(value);
    }
    if (all.empty()) return Invalid("no row has a user, an item and a rating");
    Grow();
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].value = scale_.Standardise(values[i]);
      rated_[all[i].user].push_back(all[i].item);
    }
    for (std::vector<uint32_t>& own : rated_) {
      std::ranges::sort(own);
      own.erase(std::ranges::unique(own).begin(), own.end());
      for (const uint32_t item : own) ++raters_[item];
    }
    Random(seed_).Shuffle(std::span(all));
    RETURN_IF_ERROR(Descend(all, true, context));
    ratings_.StartFrom(choices_);
    RETURN_IF_ERROR(Descend(all, false, context));
    return all.size();
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    Schema fields = {signature().roles.at(kUserRole), signature().roles.at(kItemRole)};
    for (Field& field : fields) field = {field.name, ColumnType::kCategory};
    ASSIGN_OR_RETURN(const Table bound,
                     Bind(rows, std::span(fields).first(context.top > 0 ? 1 : 2)));
    const auto find = [&](const Dictionary& known, size_t column, size_t row) {
      const absl::string_view name = bound.column(column).text(row);
      const int32_t index = known.Find(name);
      context.unseen_categories += index < 0 && !name.empty() ? 1 : 0;
      return index;
    };
    if (context.top > 0) {
      SuggestionLists lists;
      for (size_t row = 0; row < rows.rows(); ++row) {
        lists.AddRow(Suggest(find(users_, 0, row), context.top, false), items_.entries());
      }
      return Table(std::move(lists).Finish());
    }
    std::vector<double> predictions;
    std::vector<double> hits[2];
    absl::flat_hash_map<int32_t, std::vector<Suggestion>> tops[2];
    for (size_t row = 0; row < rows.rows(); ++row) {
      const int32_t user = find(users_, 0, row);
      const int32_t item = find(items_, 1, row);
      predictions.push_back(scale_.Restore(ratings_.Score(user, item)));
      for (size_t list = 0; context.for_scoring && list < 2; ++list) {
        const auto [top, added] = tops[list].try_emplace(user);
        if (added) top->second = Suggest(user, kUsualSuggestions, list == 1);
        hits[list].push_back(
            std::ranges::count(top->second, static_cast<uint32_t>(item), &Suggestion::item));
      }
    }
    std::vector<NamedColumn> outputs = {{kPredictionColumn, DoubleColumn(std::move(predictions))}};
    if (context.for_scoring) {
      outputs.emplace_back("listed", DoubleColumn(std::move(hits[0])));
      outputs.emplace_back("popular", DoubleColumn(std::move(hits[1])));
    }
    return Table(std::move(outputs));
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    return ExtractRoles(rows, signature(), Roles());
  }

  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    ASSIGN_OR_RETURN(const Table roles, RolesOf(features, Roles()));
    std::vector<double> predictions;
    const auto rate = static_cast<float>(parameters_.Real("learning_rate"));
    const auto l2 = static_cast<float>(parameters_.Real("l2"));
    UpdateResult result = LearnEachRow(roles.rows(), roles, [&](size_t row) {
      RETURN_IF_ERROR(CheckRow(roles, row));
      predictions.push_back(Learn(roles.column(0).text(row), roles.column(1).text(row),
                                  roles.column(2).number(row), rate, l2));
      return absl::OkStatus();
    });
    result.predictions = Table({{kPredictionColumn, DoubleColumn(std::move(predictions))}});
    return result;
  }

  Json Describe() const override {
    Json popular = Json::array();
    for (const auto& [score, item] : Suggest(-1, kUsualSuggestions, true)) {
      popular.push_back({{"item", items_.entries()[item].substr(0, 1000)},
                         {"ratings", raters_[item]},
                         {"expected_rating", scale_.Restore(ratings_.Score(-1, item))}});
    }
    return {{"users", users_.size()},
            {"items", items_.size()},
            {"ratings", static_cast<int64_t>(std::fmin(scale_.count, 1e18))},
            {"mean_rating", scale_.mean},
            {"most_rated", popular}};
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + ratings_.MemoryBytes() + choices_.MemoryBytes() +
           128 * (users_.size() + items_.size()) +
           6 * std::reduce(raters_.begin(), raters_.end(), size_t{0});
  }

 private:
  void Grow() {
    ratings_.Grow(users_.size(), items_.size());
    choices_.Grow(users_.size(), items_.size());
    rated_.resize(users_.size());
    raters_.resize(items_.size());
  }

  absl::Status Descend(std::span<const Rating> all, bool choices, FitContext& context) {
    constexpr size_t kRun = 1 << 16;
    const auto epochs = static_cast<size_t>(parameters_.Integer("epochs"));
    QuickRandom random(seed_);
    std::vector<uint32_t> others(std::min(kRun, all.size()));
    for (size_t epoch = 0; epoch < epochs; ++epoch) {
      const double done = static_cast<double>(epoch) / epochs;
      context.ReportProgress(choices ? "learning choices" : "learning ratings", done);
      const auto fade = static_cast<float>(1.5 - 1.3 * done);
      for (size_t begin = 0; begin < all.size(); begin += kRun) {
        RETURN_IF_ERROR(context.CheckCancelled());
        const std::span run = all.subspan(begin, std::min(kRun, all.size() - begin));
        if (choices) {
          for (size_t i = 0; i < run.size(); ++i) others[i] = random.Below(items_.size());
          choices_.FitChoices(run, others.data(), fade * kChoiceRate, kChoiceL2);
        } else {
          ratings_.FitRatings(run, choices_, fade * parameters_.Real("learning_rate"),
                              parameters_.Real("l2"));
        }
      }
    }
    return absl::OkStatus();
  }

  // Returns the prediction from before.
  double Learn(absl::string_view user_name, absl::string_view item_name, double value, float rate,
               float l2) {
    const float before = ratings_.Score(users_.Find(user_name), items_.Find(item_name));
    const double prediction = scale_.Restore(before);
    scale_.Add(value);
    const Rating rating = {static_cast<uint32_t>(users_.Add(user_name)),
                           static_cast<uint32_t>(items_.Add(item_name)), scale_.Standardise(value)};
    Grow();
    std::vector<uint32_t>& own = rated_[rating.user];
    if (const auto at = std::ranges::lower_bound(own, rating.item);
        at == own.end() || *at != rating.item) {
      own.insert(at, rating.item);
      ++raters_[rating.item];
    }
    // A rating is seen once, so a young bias takes the larger step of a running mean.
    const float error = std::clamp(rating.value - before, -4.0F, 4.0F);
    ratings_.ShiftBiases(rating.user, error / (kPriorRatings + own.size()), rating.item,
                         error / (kPriorRatings + raters_[rating.item]));
    ratings_.FitRatings({&rating, 1}, choices_, rate, l2);
    constexpr size_t kOthers = 4;
    QuickRandom random(seed_ + std::bit_cast<uint64_t>(scale_.count));
    Rating repeated[kOthers];
    uint32_t others[kOthers];
    std::ranges::fill(repeated, rating);
    for (uint32_t& other : others) other = random.Below(items_.size());
    choices_.FitChoices(repeated, others, kChoiceRate, kChoiceL2);
    return prediction;
  }

  // The best items that `user` has not rated. Popularity stands in for what is not yet known.
  std::vector<Suggestion> Suggest(int32_t user, size_t count, bool by_popularity) const {
    const std::span<const uint32_t> own = user < 0 ? std::span<const uint32_t>() : rated_[user];
    std::vector<float> scores(raters_.begin(), raters_.end());
    if (!by_popularity) {
      const float doubt = kPriorRatings / (kPriorRatings + own.size());
      for (float& score : scores) score = doubt * std::log(1 + score);
      choices_.AddScores(user, 1 - doubt, scores);
      ratings_.AddScores(user, kRatingWeight, scores);
    }
    for (const uint32_t item : own) scores[item] = -INFINITY;
    std::vector<Suggestion> best;  // A heap, with the worst on top.
    float worst = -INFINITY;
    for (uint32_t item = 0; item < scores.size(); ++item) {
      if (!(scores[item] > worst)) continue;
      best.push_back({scores[item], item});
      std::push_heap(best.begin(), best.end());
      if (best.size() <= count) continue;
      std::pop_heap(best.begin(), best.end());
      best.pop_back();
      worst = static_cast<float>(best.front().score);
    }
    std::sort_heap(best.begin(), best.end());
    return best;
  }

  void SaveParts(StateWriter& state) const override {
    state.Scalar("update_rule", kRuleVersion);
    SaveParameters(parameters_, Specs(), state);
    state.Scalar("seed", seed_);
    state.Texts("users", users_.entries());
    state.Texts("items", items_.entries());
    state.Array("scale",
                std::array{scale_.count, scale_.mean, scale_.squares, scale_.low, scale_.high});
    std::vector<uint32_t> lengths;
    std::vector<uint32_t> rated;
    for (const std::vector<uint32_t>& own : rated_) {
      lengths.push_back(own.size());
      rated.insert(rated.end(), own.begin(), own.end());
    }
    state.Array("lengths", lengths);
    state.Array("rated", rated);
    ratings_.Save(state.Child("ratings"));
    choices_.Save(state.Child("choices"));
  }

  absl::Status LoadParts(const StateReader& state) {
    ASSIGN_OR_RETURN(users_, LoadDictionary(state, "users"));
    ASSIGN_OR_RETURN(items_, LoadDictionary(state, "items"));
    ASSIGN_OR_RETURN(const auto scale, state.Array<double>("scale", 5));
    scale_ = {scale[0], scale[1], scale[2], scale[3], scale[4]};
    RETURN_IF_ERROR(ratings_.Load(state.Child("ratings"), users_.size(), items_.size()));
    RETURN_IF_ERROR(choices_.Load(state.Child("choices"), users_.size(), items_.size()));
    ASSIGN_OR_RETURN(const auto lengths, state.Array<uint32_t>("lengths", users_.size()));
    ASSIGN_OR_RETURN(
        const auto rated,
        state.Array<uint32_t>("rated", std::accumulate(lengths.begin(), lengths.end(), size_t{0})));
    if (!(scale_.count >= 0) ||
        std::ranges::any_of(rated, [&](uint32_t item) { return item >= items_.size(); })) {
      return state.Damaged("its ratings are impossible");
    }
    Grow();
    auto next = rated.begin();
    for (size_t user = 0; user < lengths.size(); next += lengths[user++]) {
      rated_[user].assign(next, next + lengths[user]);
    }
    for (const uint32_t item : rated) ++raters_[item];
    return absl::OkStatus();
  }

  const Parameters parameters_;
  const uint64_t seed_;
  Dictionary users_;
  Dictionary items_;
  RatingScale scale_;
  Factorisation ratings_;
  Factorisation choices_;
  std::vector<std::vector<uint32_t>> rated_;  // By user, in rising order.
  std::vector<uint32_t> raters_;              // By item.
};

class RecommenderLearner final : public Learner {
 public:
  explicit RecommenderLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    ASSIGN_OR_RETURN(FitResult result, Start(data));
    ASSIGN_OR_RETURN(result.rows,
                     static_cast<Recommender&>(*result.model).Fit(data.table, context));
    if (result.rows < data.table.rows()) {
      result.notes.push_back(absl::StrCat("Left out ", data.table.rows() - result.rows,
                                          " rows that lack a user, an item or a rating."));
    }
    return result;
  }

  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseRoleColumns(sample, RecommendationTask(), result.notes));
    RetypeRoles(Roles(), signature);
    signature.inputs = {signature.roles.at(kUserRole), signature.roles.at(kItemRole)};
    result.model = std::make_unique<Recommender>(std::move(signature), parameters_,
                                                 parameters_.Integer("seed"));
    return result;
  }

  // Takes one row in ten to bring a new user or item.
  size_t EstimateMemory(const Dataset& data) const override {
    return (1 + data.table.rows()) * (60 + 2 * parameters_.Integer("factors"));
  }

 private:
  const Parameters parameters_;
};

}  // namespace

CatalogEntry RecommenderEntry() {
  return {
      .name = kName,
      .summary = "Matrix factorisation with biases: predicts ratings and each user's top items.",
      .tasks = {&RecommendationTask()},
      .online = true,
      .parameters = Specs(),
      .create = CreateFrom<RecommenderLearner>,
      .load = Recommender::Load};
}

}  // namespace learnd
