// Tries each family of learners, keeps the best setting of each, and blends those.

#include <numeric>
#include <ranges>
#include <set>

#include "core/data/convert.h"
#include "core/evaluate/outputs.h"
#include "core/evaluate/paired.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/encoding_options.h"
#include "core/features/supervised.h"
#include "core/learners/ensemble/mixture.h"
#include "core/learners/search/chooser.h"
#include "core/learners/search/learners.h"
#include "core/learners/search/search_space.h"
#include "core/learners/search/shortlist.h"
#include "core/math/parallel.h"
#include "core/model/recipe_text.h"
#include "core/model/recipes.h"

namespace learnd {
namespace {

constexpr size_t kFewestRowsToSearch = 10;
constexpr size_t kMostRowsToSearch = 100'000;
constexpr size_t kMostCandidates = 5000;
constexpr size_t kMostListed = 20;
// A member costs time in every prediction, so it must have this share, and a blend this gain.
constexpr double kLeastShare = 0.05;
constexpr double kLeastGain = 0.003;
// With few rows, the best alone is partly the luckiest, so a blend may trail it by up to this.
constexpr double kLuck = 0.05;
constexpr double kRowsOfHalfDoubt = 300;

struct Entrant {
  size_t family = 0;
  Recipe recipe;
  absl::Status status;
  double loss = HUGE_VAL;    // The log loss, or the mean squared error.
  double later_seconds = 0;  // That its later fits would take.
  std::vector<double> terms;
};

struct Blend {
  std::vector<const Entrant*> members;
  std::vector<double> shares;
  double loss = 0;
  double later_seconds = 0;
};

// One search, on some rows of a study.
class Contest {
 public:
  Contest(const Study& study, std::vector<Split> splits, const Allowance& allowance,
          size_t families)
      : study_(study), splits_(std::move(splits)), allowance_(allowance), leaders_(families) {
    for (const Split& split : splits_) {
      for (const uint32_t row : split.held_out) weights_.push_back(study.Weight(row));
    }
  }

  size_t size() const { return record_.size(); }
  size_t folds() const { return splits_.size(); }
  const Entrant& leader(size_t family) const { return leaders_[family]; }

  // One that is `drawn` at random leads its family only if it is clearly better, since the best of
  // many is partly the luckiest.
  absl::Status Try(std::vector<Entrant> entrants, double deadline, bool drawn) {
    std::vector<Recipe> recipes;
    for (const Entrant& entrant : entrants) recipes.push_back(entrant.recipe);
    ASSIGN_OR_RETURN(const auto results,
                     study_.Run(recipes, splits_, "trying learners",
                                {.keeps_predictions = true, .deadline = deadline}));
    for (size_t i = 0; i < entrants.size(); ++i) {
      Entrant& entrant = entrants[i];
      entrant.status = Measure(results[i], entrant);
      if (drawn && absl::IsDeadlineExceeded(entrant.status)) continue;
      record_.push_back({entrant.family, entrant.recipe, entrant.status, entrant.loss});
      Entrant& leader = leaders_[entrant.family];
      const bool affordable = study_.context.Seconds() + entrant.later_seconds < allowance_.end;
      if (entrant.loss < leader.loss &&
          (leader.terms.empty() || (affordable && (!drawn || ClearlyBeats(entrant, leader))))) {
        leader = std::move(entrant);
      }
    }
    return absl::OkStatus();
  }

  // Of the leaders, as far as the time allows. It has no members if every trial failed.
  Blend BestBlend() const {
    Blend blend;
    for (const Entrant& leader : leaders_) {
      if (!leader.terms.empty()) blend.members.push_back(&leader);
    }
    for (; !blend.members.empty(); blend.members.erase(blend.members.begin() + Weakest(blend))) {
      Mix(blend);
      const double alone = (*std::ranges::min_element(blend.members, {}, &Entrant::loss))->loss;
      if (blend.members.size() == 1 ||
          (std::ranges::min(blend.shares) >= kLeastShare &&
           blend.loss < (1 - kLeastGain + kLuck * Doubt()) * alone && !IsLate(blend))) {
        break;
      }
    }
    return blend;
  }

  absl::StatusOr<Choice> Finish(const Recipe& fallback) const {
    const Blend blend = BestBlend();
    Choice choice = {blend.members.empty() ? fallback : blend.members[0]->recipe};
    Json leaderboard = Json::array();
    const auto list = [&](const std::string& recipe, double loss) -> Json& {
      leaderboard.push_back(
          {{"recipe", recipe}, {study_.metric, study_.labels.empty() ? std::sqrt(loss) : loss}});
      return leaderboard.back();
    };
    if (blend.members.size() > 1) {
      Recipe voting = {"voting"};
      for (size_t i = 0; i < blend.members.size(); ++i) {
        absl::StrAppend(&voting.parameters["weights"], i > 0 ? "," : "",
                        Hundredths(blend.shares[i]));
        voting.children.push_back(blend.members[i]->recipe);
      }
      ASSIGN_OR_RETURN(choice.recipe, study_.catalog.Resolve(voting));
      list("blend", blend.loss);
    }
    std::vector<Entrant> ranked = record_;
    std::ranges::stable_sort(ranked, {}, &Entrant::loss);
    for (size_t place = 0; place < ranked.size(); ++place) {
      const Entrant& entrant = ranked[place];
      if (place >= kMostListed && entrant.recipe != leaders_[entrant.family].recipe) continue;
      Json& line = list(RecipeText(entrant.recipe, study_.catalog), entrant.loss);
      if (!entrant.status.ok()) {
        line.erase(study_.metric);
        line["error"] = std::string(entrant.status.message().substr(0, 200));
      }
      for (size_t i = 0; i < blend.members.size(); ++i) {
        if (blend.members[i]->recipe == entrant.recipe) line["share"] = Hundredths(blend.shares[i]);
      }
    }
    choice.findings = {{"candidates", record_.size()}, {"leaderboard", leaderboard}};
    return choice;
  }

 private:
  static double Hundredths(double share) { return std::round(100 * share) / 100; }

  double RowLoss(double term) const {
    return study_.labels.empty() ? term * term : -std::log(term);
  }

  double MeanLoss(std::span<const double> terms) const {
    double sum = 0;
    for (size_t i = 0; i < terms.size(); ++i) sum += weights_[i] * RowLoss(terms[i]);
    return std::max(sum / std::accumulate(weights_.begin(), weights_.end(), 0.0), 0.0);
  }

  absl::Status Measure(std::span<const TrialResult> results, Entrant& entrant) const {
    ASSIGN_OR_RETURN(const Tested tested, Pool(splits_, results));
    ASSIGN_OR_RETURN(const auto outputs, OutputNumbers(tested.predictions, study_.labels));
    const size_t width = study_.labels.size();
    for (size_t i = 0; i < tested.rows.size(); ++i) {
      const double target = study_.targets[tested.rows[i]];
      entrant.terms.push_back(width == 0 ? outputs[i] - target
                                         : kLeastMixedProbability +
                                               outputs[i * width + static_cast<size_t>(target)]);
    }
    const double loss = MeanLoss(entrant.terms);
    if (!std::isfinite(loss)) return Invalid("its errors are too large to square");
    entrant.loss = loss;
    // A trial shared the threads with others. A later fit has them all, but uses them less well.
    const double speedup = (1.0 + TrialsAtOnce(study_.data)) / 2;
    for (const TrialResult& result : results) {
      for (const size_t rows : allowance_.later_fits) {
        const double growth = std::pow(static_cast<double>(rows) / result.training_rows,
                                       CostExponent(entrant.recipe));
        entrant.later_seconds += result.seconds * growth / speedup / results.size();
      }
    }
    return absl::OkStatus();
  }

  bool ClearlyBeats(const Entrant& entrant, const Entrant& leader) const {
    PairedLosses losses;
    for (size_t i = 0; i < weights_.size(); ++i) {
      losses.Add(weights_[i] * RowLoss(leader.terms[i]), weights_[i] * RowLoss(entrant.terms[i]));
    }
    const std::optional<PairedLosses::Gain> gain = losses.Compare(0.7);
    return gain && gain->lower > 0;
  }

  void Mix(Blend& blend) const {
    std::vector<std::vector<double>> terms;
    blend.later_seconds = 0;
    for (const Entrant* member : blend.members) {
      terms.push_back(member->terms);
      blend.later_seconds += member->later_seconds;
    }
    const Mixture mixture = BestMixture(terms, weights_, !study_.labels.empty());
    // Shares from few rows are mostly luck, so they lean towards equal ones for the close members.
    constexpr double kClose = 1.15;
    const double best = (*std::ranges::min_element(blend.members, {}, &Entrant::loss))->loss;
    const auto is_close = [&](const Entrant* member) { return member->loss <= kClose * best; };
    const double equal = Doubt() / std::ranges::count_if(blend.members, is_close);
    std::vector<double> mixed(weights_.size());
    blend.shares.clear();
    for (const auto& [member, fitted] : std::views::zip(blend.members, mixture.shares)) {
      const double share =
          blend.shares.emplace_back((1 - Doubt()) * fitted + (is_close(member) ? equal : 0));
      for (size_t i = 0; i < mixed.size(); ++i) mixed[i] += share * member->terms[i];
    }
    blend.loss = MeanLoss(mixed);
  }

  // From 0 to 1: how little the held-out rows can tell members apart.
  double Doubt() const { return kRowsOfHalfDoubt / (kRowsOfHalfDoubt + weights_.size()); }

  bool IsLate(const Blend& blend) const {
    constexpr double kSlack = 0.85;  // So that a blend which just fitted does not lose a member.
    return study_.context.Seconds() + kSlack * blend.later_seconds > allowance_.end;
  }

  size_t Weakest(const Blend& blend) const {
    const double least = std::ranges::min(blend.shares);
    std::vector<double> worth;
    for (size_t i = 0; i < blend.members.size(); ++i) {
      const Entrant& member = *blend.members[i];
      worth.push_back(least < kLeastShare ? blend.shares[i]
                      : IsLate(blend)     ? blend.shares[i] / (member.later_seconds + 1e-9)
                                          : -member.loss);
    }
    return std::ranges::min_element(worth) - worth.begin();
  }

  const Study& study_;
  const std::vector<Split> splits_;
  const Allowance& allowance_;
  std::vector<double> weights_;  // Of the held-out rows, as the terms are.
  std::vector<Entrant> leaders_;
  std::vector<Entrant> record_;  // Without their terms.
};

class Auto final : public Chooser {
 public:
  using Chooser::Chooser;

  size_t EstimateMemory(const Dataset& given) const override {
    const Dataset data = WithoutSplitRoles(given);
    const Task& task = *Study::TaskOf(own_, data, catalog_).value_or(&RegressionTask());
    std::vector<std::string> notes;
    const Schema inputs = ChooseColumns(data, task, notes).value_or(Signature()).inputs;
    const size_t labels = &task == &RegressionTask() ? 0 : CountLabels(data, {});
    size_t most = 0;
    for (const Recipe& family : Families(task, DataShape::Of(data, inputs, labels))) {
      if (const auto learner = catalog_.Create(family); learner.ok()) {
        most = std::max(most, (*learner)->EstimateMemory(data));
      }
    }
    return EstimateTrialMemory(data, most);
  }

 private:
  // The children that can do `task`; of the usual ones, only those that suit the data.
  std::vector<Recipe> Families(const Task& task, const DataShape& shape) const {
    const bool usual = own_.children == catalog_.Resolve({"auto"})->children;
    std::vector<Recipe> families;
    for (Recipe child : own_.children) {
      if (!std::ranges::contains(PossibleTasks(child, catalog_), &task)) continue;
      if (usual && !Suits(child.learner, shape)) continue;
      HandDown("scale", "auto", parameters_.Text("scale"), catalog_, child);
      HandDown("degree", "1", parameters_.Text("degree"), catalog_, child);
      HandDown("seed", "0", parameters_.Text("seed"), catalog_, child);
      families.push_back(std::move(child));
    }
    return families;
  }

  // Redraws some parameters of leaders, mostly of those in the blend, until the time is up.
  absl::Status Explore(const Study& study, std::span<const Recipe> families, double end,
                       std::set<std::string> tried, Contest& contest) const {
    constexpr double kInterestOutsideBlend = 0.03;
    constexpr int kMostRepeats = 200;
    std::vector<SearchSpace> spaces;
    for (const Recipe& family : families) {
      ASSIGN_OR_RETURN(spaces.emplace_back(), SearchSpace::Parse("", family, catalog_));
    }
    Random random(study.seed);
    const size_t batch = 1 + (2 * TrialsAtOnce(study.data) - 1) / contest.folds();
    for (int repeats = 0; repeats < kMostRepeats && contest.size() < kMostCandidates;) {
      const Blend blend = contest.BestBlend();
      const double deadline = end - blend.later_seconds;
      if (blend.members.empty() || study.context.Seconds() >= deadline) break;
      std::vector<double> interest(families.size(), kInterestOutsideBlend);
      for (size_t i = 0; i < blend.members.size(); ++i)
        interest[blend.members[i]->family] += blend.shares[i];
      std::partial_sum(interest.begin(), interest.end(), interest.begin());
      std::vector<Entrant> entrants;
      while (entrants.size() < batch && repeats++ < kMostRepeats) {
        const size_t family =
            std::ranges::lower_bound(interest, random.Uniform() * interest.back()) -
            interest.begin();
        if (contest.leader(family).terms.empty()) continue;
        Recipe recipe = contest.leader(family).recipe;
        for (size_t i = 0; i < spaces[family].dimensions(); ++i) {
          if (random.Below(2) == 0) spaces[family].Set(i, spaces[family].Draw(i, random), recipe);
        }
        if (!tried.insert(RecipeText(recipe, catalog_)).second) continue;
        entrants.push_back({family, std::move(recipe)});
        repeats = 0;
      }
      RETURN_IF_ERROR(contest.Try(std::move(entrants), deadline, /*drawn=*/true));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Choice> Choose(const Study& study, const RowSet& given,
                                const Allowance& allowance) const override {
    std::vector<uint32_t> labelled;
    std::ranges::copy_if(given, std::back_inserter(labelled),
                         [&](uint32_t row) { return !std::isnan(study.targets[row]); });
    const RowSet rows = study.splitter.Sample(std::move(labelled), kMostRowsToSearch);
    DataShape shape = DataShape::Of(study.data, study.inputs, study.labels.size());
    shape.rows = study.rows.size();
    const std::vector<Recipe> families = Families(study.task, shape);
    if (families.empty()) return Invalid("no child of \"auto\" does ", study.task.name);
    const Recipe fallback = Variants(families[0], shape, catalog_)[0];
    if (rows.size() < kFewestRowsToSearch)
      return Choice{fallback, {{"leaderboard", Json::array()}}};

    ASSIGN_OR_RETURN(std::vector<Split> splits, study.Splits(rows, parameters_));
    Contest contest(study, std::move(splits), allowance, families.size());
    std::vector<Entrant> entrants;
    std::set<std::string> tried;
    for (size_t family = 0; family < families.size(); ++family) {
      for (Recipe& variant : Variants(families[family], shape, catalog_)) {
        tried.insert(RecipeText(variant, catalog_));
        entrants.push_back({family, std::move(variant)});
      }
    }
    constexpr double kShareForShortlist = 0.55;
    const double now = study.context.Seconds();
    RETURN_IF_ERROR(contest.Try(std::move(entrants),
                                now + kShareForShortlist * (allowance.end - now), /*drawn=*/false));
    if (std::isfinite(allowance.end)) {
      RETURN_IF_ERROR(Explore(study, families, allowance.end, std::move(tried), contest));
    }
    return contest.Finish(fallback);
  }
};

}  // namespace

CatalogEntry AutoEntry() {
  CatalogEntry entry = Chooser::Entry(
      "auto", "Tries the learners that suit the data, or its children, and blends the best.",
      {{"time_limit", ParameterSpec::Type::kReal, "0",
        "If not 0, the seconds that the whole fit takes. It tries further settings meanwhile, and "
        "so is not reproducible.",
        0, 1e6}});
  entry.parameters.push_back(TaskParameter(entry.tasks));
  entry.parameters.push_back(ScaleParameter("For the children that leave theirs at auto."));
  entry.parameters.push_back(DegreeParameter());
  entry.parameters.back().help = "For the children that leave theirs at 1.";
  entry.default_children = UsualFamilies();
  entry.doers = CatalogEntry::Doers::kAny;
  entry.combine = [](const Parameters& parameters, std::vector<Recipe> children,
                     const Catalog& catalog) -> absl::StatusOr<std::unique_ptr<Learner>> {
    auto learner = std::make_unique<Auto>(
        Recipe{"auto", parameters.settings(), std::move(children)}, parameters, catalog);
    RETURN_IF_ERROR(learner->CheckParameters());
    return learner;
  };
  return entry;
}

}  // namespace learnd
