// Grid, random and successive-halving search over one recipe's parameters.

#include "core/learners/search/chooser.h"
#include "core/learners/search/learners.h"
#include "core/learners/search/search_space.h"

namespace learnd {
namespace {

using Point = SearchSpace::Point;
using Type = ParameterSpec::Type;

constexpr size_t kMostCandidates = 10'000;
constexpr size_t kMostTrials = 100'000;
constexpr size_t kMostListed = 100;
constexpr size_t kMostPathBytes = 1'500'000;
constexpr size_t kHalvingFactor = 3;

struct Candidate {
  Point point;
  size_t rows = 0;  // That its latest score is from.
  absl::StatusOr<double> score = absl::UnknownError("it was not tried");
};

class Tuner final : public Chooser {
 public:
  Tuner(Recipe own, const Parameters& parameters, const Catalog& catalog, SearchSpace space,
        std::vector<Point> points, std::unique_ptr<Learner> child)
      : Chooser(std::move(own), parameters, catalog),
        space_(std::move(space)),
        points_(std::move(points)),
        child_(std::move(child)) {}

  size_t EstimateMemory(const Dataset& data) const override {
    size_t most = child_->EstimateMemory(WithoutSplitRoles(data));
    for (const Point& point : std::span(points_).last(std::min(points_.size(), kMostListed))) {
      const auto learner = catalog_.Create(space_.At(point));
      if (learner.ok()) most = std::max(most, (*learner)->EstimateMemory(WithoutSplitRoles(data)));
    }
    return EstimateTrialMemory(data, most);
  }

 private:
  // Scores `candidates` on `rows`, and sorts them from the best.
  absl::Status Rank(const Study& study, const RowSet& rows, std::span<Candidate> candidates) const {
    ASSIGN_OR_RETURN(const std::vector<Split> splits, study.Splits(rows, parameters_));
    if (candidates.size() * splits.size() > kMostTrials) {
      return Invalid("the search would take over ", kMostTrials, " fits");
    }
    std::vector<Recipe> recipes;
    for (const Candidate& candidate : candidates) recipes.push_back(space_.At(candidate.point));
    ASSIGN_OR_RETURN(const auto results, study.Run(recipes, splits, "searching"));
    for (size_t i = 0; i < results.size(); ++i) {
      candidates[i].rows = rows.size();
      candidates[i].score = study.Mean(results[i]);
    }
    std::ranges::stable_sort(candidates, {}, [&](const Candidate& candidate) {
      return candidate.score.ok() ? study.AsLoss(*candidate.score) : HUGE_VAL;
    });
    return candidates[0].score.status();
  }

  // The rows of each round: a third of the candidates go on to three times as many.
  std::vector<size_t> Rounds(const Study& study, size_t rows) const {
    const size_t fewest = std::max<size_t>(100, 10 * study.labels.size());
    std::vector<size_t> sizes = {rows};
    size_t left = parameters_.Text("method") == "halving" ? points_.size() : 0;
    for (; left > kHalvingFactor && sizes[0] / kHalvingFactor >= fewest; left /= kHalvingFactor) {
      sizes.insert(sizes.begin(), sizes[0] / kHalvingFactor);
    }
    return sizes;
  }

  Json Record(const Study& study, const Candidate& candidate) const {
    Json record = Json::object();
    for (size_t i = 0; i < space_.dimensions(); ++i) record[space_.key(i)] = candidate.point[i];
    if (candidate.score.ok()) {
      record[study.metric] = *candidate.score;
    } else {
      record["error"] = std::string(candidate.score.status().message().substr(0, 200));
    }
    if (parameters_.Text("method") == "halving") record["rows"] = candidate.rows;
    return record;
  }

  absl::StatusOr<Json> Path(const Study& study, const RowSet& rows,
                            std::span<const Candidate> candidates) const {
    std::vector<Recipe> recipes;
    for (const Point& point : points_) recipes.push_back(space_.At(point));
    ASSIGN_OR_RETURN(const auto results,
                     study.Run(recipes, std::array{Split{rows}}, "following the path",
                               {.keeps_coefficients = true}));
    Json path = Json::array();
    size_t bytes = 0;
    for (size_t i = 0; i < points_.size(); ++i) {
      const TrialResult& result = results[i][0];
      Json step = Record(study, *std::ranges::find(candidates, points_[i], &Candidate::point));
      if (result.status.ok()) step["coefficients"] = Json::parse(result.coefficients);
      if (result.coefficients == "null") return Invalid("a path needs a model with coefficients");
      if ((bytes += result.coefficients.size()) > kMostPathBytes) {
        return Invalid("the path has over 1.5 MB of coefficients; use fewer points or columns");
      }
      path.push_back(std::move(step));
    }
    return path;
  }

  absl::StatusOr<Choice> Choose(const Study& study, const RowSet& rows,
                                const Allowance& /*allowance*/) const override {
    std::vector<Candidate> candidates;
    for (const Point& point : points_) candidates.push_back({point});
    size_t left = candidates.size();
    for (const size_t size : Rounds(study, rows.size())) {
      RETURN_IF_ERROR(
          Rank(study, study.splitter.Sample(rows, size), std::span(candidates).first(left)));
      left = (left + kHalvingFactor - 1) / kHalvingFactor;
    }
    Json leaderboard = Json::array();
    for (size_t i = 0; i < std::min(candidates.size(), kMostListed); ++i) {
      leaderboard.push_back(Record(study, candidates[i]));
    }
    Choice choice = {space_.At(candidates[0].point),
                     {{"candidates", candidates.size()}, {"leaderboard", leaderboard}}};
    if (parameters_.Flag("path")) {
      ASSIGN_OR_RETURN(choice.findings["path"], Path(study, rows, candidates));
    }
    return choice;
  }

  const SearchSpace space_;
  const std::vector<Point> points_;
  const std::unique_ptr<Learner> child_;
};

absl::StatusOr<std::vector<Point>> ChoosePoints(const SearchSpace& space,
                                                const Parameters& parameters) {
  const bool whole_grid = parameters.Text("method") == "grid" || parameters.Flag("path");
  const size_t trials = parameters.Integer("trials");
  std::vector<Point> points;
  if (whole_grid || parameters.Text("method") != "random") {
    points = space.Grid(parameters.Integer("points"), whole_grid ? kMostCandidates : trials);
  }
  if (!points.empty()) return points;
  if (whole_grid)
    return Invalid("the grid has over ", kMostCandidates, " points; use method=random");
  Random random(parameters.Integer("seed"));
  return space.DrawPoints(trials, random);
}

absl::StatusOr<std::unique_ptr<Learner>> CreateTuner(const Parameters& parameters,
                                                     std::vector<Recipe> children,
                                                     const Catalog& catalog) {
  if (children.size() != 1) return Invalid("learner \"tune\" takes one child");
  const bool only_threshold =
      parameters.Text("space").empty() && !parameters.Text("threshold").empty();
  ASSIGN_OR_RETURN(
      SearchSpace space,
      SearchSpace::Parse(only_threshold ? ";" : parameters.Text("space"), children[0], catalog));
  if (space.dimensions() == 0 && !only_threshold) {
    return Invalid("say what to search for ", Quoted(children[0].learner),
                   ", as in --search k=1,3,9");
  }
  if (parameters.Flag("path") && space.dimensions() != 1)
    return Invalid("a path searches one parameter");
  ASSIGN_OR_RETURN(std::vector<Point> points, ChoosePoints(space, parameters));
  ASSIGN_OR_RETURN(std::unique_ptr<Learner> child, catalog.Create(children[0]));
  auto tuner = std::make_unique<Tuner>(Recipe{"tune", parameters.settings(), std::move(children)},
                                       parameters, catalog, std::move(space), std::move(points),
                                       std::move(child));
  RETURN_IF_ERROR(tuner->CheckParameters());
  return tuner;
}

}  // namespace

CatalogEntry TuneEntry() {
  CatalogEntry entry = Chooser::Entry(
      "tune", "Searches for its child's best parameters, and fits it with them.",
      {{"space", Type::kText, "",
        "What to try, as in c=0.1..100; kernel=rbf,poly. By default the child's main parameters, "
        "unless a threshold is sought."},
       {.name = "method",
        .type = Type::kChoice,
        .default_value = "auto",
        .help =
            "auto takes the grid if it has at most as many points as there are trials, and else "
            "random ones. halving starts with those on few rows, and gives the best third three "
            "times as many.",
        .choices = {"auto", "grid", "random", "halving"}},
       {"trials", Type::kInteger, "30", "The most settings to try, but for method=grid.", 1,
        kMostCandidates},
       {"points", Type::kInteger, "7", "How many values a grid takes from a range.", 2, 1000},
       {"path", Type::kFlag, "false",
        "Also gives the coefficients at each value of one parameter."},
       MetricParameter()});
  entry.combine = CreateTuner;
  entry.doers = CatalogEntry::Doers::kLast;
  return entry;
}

}  // namespace learnd
