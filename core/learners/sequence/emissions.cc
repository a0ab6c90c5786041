#include "core/learners/sequence/emissions.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/features/encoding_options.h"
#include "core/learners/sequence/spelling.h"
#include "core/math/draws.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

// A probability for each symbol in each state. One more row stands for all unknown symbols.
class Discrete final : public Emission {
 public:
  Discrete(std::shared_ptr<const Dictionary> symbols, size_t states, std::vector<double> logs)
      : symbols_(std::move(symbols)), states_(states), logs_(std::move(logs)) {}

  static absl::StatusOr<std::unique_ptr<Emission>> Of(const Column& items, size_t states) {
    constexpr size_t kMostProbabilities = 1 << 25;
    const auto symbols = std::make_shared<Dictionary>();
    std::vector<int32_t> by_code(items.dictionary().size(), kMissingCode);
    std::vector<double> counts;
    for (size_t row = 0; row < items.rows(); ++row) {
      if (items.code(row) < 0) continue;
      int32_t& symbol = by_code[items.code(row)];
      if (symbol < 0) symbol = symbols->Add(items.text(row));
      counts.resize(symbols->size());
      ++counts[symbol];
    }
    if (counts.empty()) return Invalid("it has no values");
    if (counts.size() * states > kMostProbabilities) {
      return absl::ResourceExhaustedError(absl::StrCat(counts.size(), " symbols in ", states,
                                                       " states are over ", kMostProbabilities,
                                                       " probabilities; merge rare symbols"));
    }
    counts.push_back(1);
    const double total = std::reduce(counts.begin(), counts.end());
    std::vector<double> logs;
    for (const double count : counts) logs.insert(logs.end(), states, std::log(count / total));
    return std::make_unique<Discrete>(symbols, states, std::move(logs));
  }

  static absl::StatusOr<std::unique_ptr<Emission>> Load(const StateReader& state, size_t states,
                                                        const Catalog& catalog) {
    ASSIGN_OR_RETURN(Dictionary loaded, LoadDictionary(state, "symbols"));
    if (loaded.size() == 0) return state.Damaged("it has no symbols");
    const auto symbols = std::make_shared<Dictionary>(std::move(loaded));
    ASSIGN_OR_RETURN(auto logs, state.Array<double>("logs", (symbols->size() + 1) * states));
    auto emission = std::make_unique<Discrete>(symbols, states, std::move(logs));
    ASSIGN_OR_RETURN(const uint8_t spells, state.Scalar<uint8_t>("spells"));
    if (spells != 0) {
      ASSIGN_OR_RETURN(emission->spelling_,
                       Spelling::Load(state.Child("spelling"), *symbols, states, catalog));
    }
    return emission;
  }

  std::unique_ptr<Emission> Scatter(const Observations& /*all*/, Random& random) const override {
    auto copy = std::make_unique<Discrete>(*this);
    std::vector<double> sums(Sums());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = std::exp(logs_[i] + random.Normal());
    copy->Estimate(sums.data());
    return copy;
  }

  absl::StatusOr<Observations> Read(const Column& items, PredictContext& context) const override {
    Observations read;
    Dictionary unknown;
    const auto known = static_cast<int32_t>(symbols_->size());
    for (size_t row = 0; row < items.rows(); ++row) {
      int32_t& symbol = read.symbols.emplace_back(symbols_->Find(items.text(row)));
      if (symbol >= 0 || items.code(row) < 0) continue;
      ++context.unseen_categories;
      symbol = known + unknown.Add(items.text(row));
    }
    read.unknown_logs.assign(unknown.size() * states_, 1);
    if (spelling_) {
      ASSIGN_OR_RETURN(read.unknown_logs, spelling_->Guess(unknown.entries()));
    }
    for (size_t i = 0; i < read.unknown_logs.size(); ++i) {
      read.unknown_logs[i] = std::log(read.unknown_logs[i]) + logs_[Sums() + i % states_];
    }
    return read;
  }

  void AddLogs(const Observations& all, size_t first, std::span<double> table) const override {
    for (size_t step = 0; step * states_ < table.size(); ++step) {
      if (all.symbols[first + step] < 0) continue;
      const size_t at = all.symbols[first + step] * states_;
      const double* logs = at < Sums() ? &logs_[at] : &all.unknown_logs[at - Sums()];
      for (size_t state = 0; state < states_; ++state) table[step * states_ + state] += logs[state];
    }
  }

  size_t Sums() const override { return logs_.size() - states_; }
  void Tally(const Observations& all, size_t first, std::span<const double> table,
             double* sums) const override {
    for (size_t step = 0; step * states_ < table.size(); ++step) {
      if (all.symbols[first + step] < 0) continue;
      double* own = sums + all.symbols[first + step] * states_;
      for (size_t state = 0; state < states_; ++state) own[state] += table[step * states_ + state];
    }
  }
  void Estimate(const double* sums) override { Normalise(sums, std::vector<double>(states_)); }

  // A word's states are its counts plus a little of what its spelling suggests, and Bayes's rule
  // turns those into emissions. Unknown words get the weight of the words that came once.
  absl::Status EstimateFromLabels(const double* sums, const Catalog& catalog,
                                  FitContext& context) override {
    constexpr double kGuessWeight = 0.5;
    ASSIGN_OR_RETURN(spelling_,
                     Spelling::Fit(*symbols_, {sums, Sums()}, states_, catalog, context));
    ASSIGN_OR_RETURN(std::vector<double> joint, spelling_->Guess(symbols_->entries()));
    std::vector<double> unknown(states_, 1.0 / states_);
    for (size_t at = 0; at < Sums(); at += states_) {
      const double count = std::reduce(sums + at, sums + at + states_);
      for (size_t state = 0; state < states_; ++state) {
        if (count == 1) unknown[state] += sums[at + state];
        joint[at + state] = (sums[at + state] + kGuessWeight * joint[at + state]) *
                            std::max(count, 1.0) / (count + kGuessWeight);
      }
    }
    const std::vector<double> totals = Normalise(joint.data(), unknown);
    const double singles = std::reduce(unknown.begin(), unknown.end());
    for (size_t state = 0; state < states_; ++state)
      logs_[Sums() + state] = std::log(singles / totals[state]);
    return absl::OkStatus();
  }

  Column Sample(std::span<const int32_t> states, Random& random) const override {
    std::vector<IndexDrawer> drawers(states_);
    for (size_t i = 0; i < Sums(); ++i) drawers[i % states_].Add(std::exp(logs_[i]));
    CategoryBuilder drawn;
    for (const int32_t state : states)
      drawn.Add(symbols_->entries()[drawers[state].Draw(random.Uniform())]);
    return std::move(drawn).Finish();
  }

  Json Describe(size_t state) const override {
    std::vector<std::pair<double, size_t>> order;
    for (size_t i = 0; i < symbols_->size(); ++i)
      order.emplace_back(std::fmin(-logs_[i * states_ + state], 1e300), i);
    const size_t shown = std::min<size_t>(order.size(), 8);
    std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(shown));
    Json likeliest = Json::object();
    for (const auto& [surprise, symbol] : std::span(order).first(shown)) {
      likeliest[symbols_->entries()[symbol].substr(0, 100)] = std::exp(-surprise);
    }
    return likeliest;
  }

  void Save(StateWriter state) const override {
    state.Texts("symbols", symbols_->entries());
    state.Array("logs", logs_);
    state.Scalar<uint8_t>("spells", spelling_.has_value());
    if (spelling_) spelling_->Save(state.Child("spelling"));
  }
  size_t MemoryBytes() const override {
    return 8 * logs_.size() + 96 * symbols_->size() + (spelling_ ? spelling_->MemoryBytes() : 0);
  }

 private:
  // Sets the known symbols' logarithms, and returns `totals` with their sums added.
  std::vector<double> Normalise(const double* sums, std::vector<double> totals) {
    constexpr double kFloor = 1e-10;  // Leaves no sequence impossible.
    for (size_t i = 0; i < Sums(); ++i) totals[i % states_] += sums[i] + kFloor;
    for (size_t i = 0; i < Sums(); ++i)
      logs_[i] = std::log((sums[i] + kFloor) / totals[i % states_]);
    return totals;
  }

  std::shared_ptr<const Dictionary> symbols_;
  size_t states_;
  std::vector<double> logs_;  // By symbol and then state.
  std::optional<Spelling> spelling_;
};

class Gaussian final : public Emission {
 public:
  Gaussian(std::vector<double> means, std::vector<double> variances)
      : means_(std::move(means)), variances_(std::move(variances)), floor_(1e-6 * variances_[0]) {}

  static absl::StatusOr<std::unique_ptr<Emission>> Of(const Column& items, size_t states) {
    double count = 0;
    double mean = 0;
    double squares = 0;
    for (size_t row = 0; row < items.rows(); ++row) {
      const double x = items.number(row);
      if (std::isnan(x)) continue;
      if (std::abs(x) > kMaxMagnitude)
        return Invalid("it has a value that is infinite or beyond 1e100");
      const double change = x - mean;
      mean += change / ++count;
      squares += change * (x - mean);
    }
    if (count == 0) return Invalid("it has no values");
    return std::make_unique<Gaussian>(std::vector(states, mean),
                                      std::vector(states, squares > 1e-280 ? squares / count : 1));
  }

  static absl::StatusOr<std::unique_ptr<Emission>> Load(const StateReader& state, size_t states) {
    ASSIGN_OR_RETURN(auto means, state.Array<double>("means", states));
    ASSIGN_OR_RETURN(auto variances, state.Array<double>("variances", states));
    return std::make_unique<Gaussian>(std::move(means), std::move(variances));
  }

  // Each mean is an observation, and is likelier to be one far from the means before.
  std::unique_ptr<Emission> Scatter(const Observations& all, Random& random) const override {
    auto copy = std::make_unique<Gaussian>(*this);
    std::vector<double> pool;
    for (size_t i = 0; i < 1000; ++i) {
      const double x = all.numbers[random.Below(all.numbers.size())];
      pool.push_back(std::isnan(x) ? means_[0] : x);
    }
    std::vector<double> gaps(pool.size(), 100 * variances_[0]);
    for (double& mean : copy->means_) {
      mean = pool[DrawIndex(gaps, random.Uniform())];
      for (size_t i = 0; i < pool.size(); ++i)
        gaps[i] = std::min(gaps[i], std::pow(pool[i] - mean, 2));
    }
    for (double& variance : copy->variances_) variance /= static_cast<double>(means_.size());
    return copy;
  }

  absl::StatusOr<Observations> Read(const Column& items,
                                    PredictContext& /*context*/) const override {
    Observations read{.numbers = std::vector<double>(items.rows())};
    items.CopyNumbers(0, items.rows(), read.numbers.data(), 1);
    return read;
  }

  void AddLogs(const Observations& all, size_t first, std::span<double> table) const override {
    const size_t states = means_.size();
    for (size_t state = 0; state < states; ++state) {
      const double offset = -0.5 * std::log(2 * std::numbers::pi * variances_[state]);
      const double steepness = 0.5 / variances_[state];
      for (size_t step = 0; step * states < table.size(); ++step) {
        const double gap = all.numbers[first + step] - means_[state];
        if (!std::isnan(gap)) table[step * states + state] += offset - steepness * gap * gap;
      }
    }
  }

  size_t Sums() const override { return 3 * means_.size(); }
  // The sums are about the present means, which keeps them precise.
  void Tally(const Observations& all, size_t first, std::span<const double> table,
             double* sums) const override {
    const size_t states = means_.size();
    for (size_t step = 0; step * states < table.size(); ++step) {
      const double x = all.numbers[first + step];
      for (size_t state = 0; !std::isnan(x) && state < states; ++state) {
        const double share = table[step * states + state];
        const double gap = x - means_[state];
        sums[3 * state] += share;
        sums[3 * state + 1] += share * gap;
        sums[3 * state + 2] += share * gap * gap;
      }
    }
  }
  void Estimate(const double* sums) override {
    for (size_t state = 0; state < means_.size(); ++state, sums += 3) {
      if (!(sums[0] > 1e-100)) continue;
      const double shift = sums[1] / sums[0];
      means_[state] += shift;
      variances_[state] = std::max(floor_, sums[2] / sums[0] - shift * shift);
    }
  }

  Column Sample(std::span<const int32_t> states, Random& random) const override {
    std::vector<double> drawn;
    for (const int32_t state : states)
      drawn.push_back(means_[state] + std::sqrt(variances_[state]) * random.Normal());
    return DoubleColumn(std::move(drawn));
  }
  Json Describe(size_t state) const override {
    return {{"mean", means_[state]}, {"standard_deviation", std::sqrt(variances_[state])}};
  }
  void Save(StateWriter state) const override {
    state.Array("means", means_);
    state.Array("variances", variances_);
  }
  size_t MemoryBytes() const override { return sizeof(*this) + 16 * means_.size(); }

 private:
  std::vector<double> means_;
  std::vector<double> variances_;
  double floor_;  // Keeps a state from collapsing onto one value.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Emission>> Emission::Of(const Column& items, size_t states) {
  return items.type() == ColumnType::kNumber ? Gaussian::Of(items, states)
                                             : Discrete::Of(items, states);
}

absl::StatusOr<std::unique_ptr<Emission>> Emission::Load(const StateReader& state, ColumnType type,
                                                         size_t states, const Catalog& catalog) {
  if (type == ColumnType::kNumber) return Gaussian::Load(state, states);
  if (type == ColumnType::kCategory) return Discrete::Load(state, states, catalog);
  return state.Damaged("it has a column that it cannot read");
}

}  // namespace learnd
