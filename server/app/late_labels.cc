#include "server/app/late_labels.h"

#include <cmath>
#include <future>
#include <numeric>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/data/prediction_id.h"
#include "core/evaluate/paired.h"
#include "server/app/kept_rows.h"
#include "server/storage/splits.h"

namespace learnd {
namespace {

// The rows of one stored piece that a batch labels.
struct Match {
  int64_t number = 0;
  KeptRows kept;
  std::vector<uint32_t> in_piece;
  std::vector<uint32_t> in_batch;
  Dataset truth;  // The model's inputs and roles for those rows.
};

// One attempt at a batch. ABORTED if another should be made.
class LabelBatch {
 public:
  LabelBatch(App& app, const LateLabels& labels, std::shared_ptr<ServedModel> model)
      : app_(app),
        labels_(labels),
        model_(std::move(model)),
        live_(dynamic_cast<LiveModel*>(model_.get())) {}

  absl::StatusOr<UpdateOutcome> Apply(Scorer* scorer) {
    RETURN_IF_ERROR(ReadColumns());
    RETURN_IF_ERROR(app_.database().Read([&](Sql& sql) { return FindMatches(sql); }));
    if (outcome_.duplicate) return outcome_;
    for (Match& match : matches_) Join(match);
    std::erase_if(matches_, [](const Match& match) { return match.in_batch.empty(); });
    PairLosses();
    RETURN_IF_ERROR(live_ != nullptr && !matches_.empty() ? Learn() : Count());
    if (!outcome_.duplicate) Score(scorer);
    std::ranges::sort(outcome_.refused, {}, &RefusedRow::row);
    return outcome_;
  }

 private:
  absl::Status ReadColumns() {
    const Table& table = labels_.table;
    const Field id = {kPredictionIdColumn, ColumnType::kText};
    ASSIGN_OR_RETURN(const Table ids, Bind(table, {&id, 1}));
    ids_ = ids.column(0);
    roles_ = model_->signature().roles;
    for (const auto& [role, name] : labels_.roles) {
      if (table.Find(name) == nullptr) return AbsentColumnError(table, name);
      roles_.try_emplace(role, name, table.Find(name)->type());
    }
    for (const auto& [role, field] : roles_) {
      const auto renamed = labels_.roles.find(role);
      const Column* column =
          table.Find(renamed == labels_.roles.end() ? field.name : renamed->second);
      if (column != nullptr) given_[role] = *column;
    }
    if (roles_.contains(kTargetRole) && !given_.contains(kTargetRole))
      return AbsentColumnError(table, roles_.at(kTargetRole).name);
    if (given_.empty())
      return Invalid("late labels need a column of labels; name it with --target");
    if (const auto target = given_.find(kTargetRole);
        target != given_.end() && roles_.at(kTargetRole).type == ColumnType::kNumber) {
      RETURN_IF_ERROR(Convert(target->second, roles_.at(kTargetRole)).status());
    }
    return absl::OkStatus();
  }

  void Refuse(size_t row, std::string reason) {
    outcome_.refused.push_back({row, std::move(reason)});
    outcome_.feedback[row].effect = Effect::kRefused;
  }

  bool HasLabel(size_t row) const {
    if (given_.contains(kTargetRole)) return !given_.at(kTargetRole).missing(row);
    return std::ranges::any_of(given_, [&](const auto& role) { return !role.second.missing(row); });
  }

  absl::Status FindMatches(Sql& sql) {
    ASSIGN_OR_RETURN(record_, FindModel(sql, labels_.model));
    outcome_.position = record_.position;
    outcome_.duplicate =
        labels_.batch.sequence <= FindProducer(sql, record_.id, labels_.batch.producer).sequence;
    if (outcome_.duplicate) return absl::OkStatus();
    outcome_.feedback.assign(ids_.rows(), {Effect::kLearned, NAN});
    std::vector<std::optional<PredictionId>> ids;
    std::vector<int64_t> numbers;
    for (size_t row = 0; row < ids_.rows(); ++row) {
      if (ids.emplace_back(ParsePredictionId(ids_.text(row)))) numbers.push_back(ids.back()->piece);
    }
    std::map<int64_t, KeptPiece> pieces = FindPieces(sql, record_.id, numbers);
    std::map<int64_t, size_t> match_of;
    for (uint32_t row = 0; row < ids.size(); ++row) {
      const auto piece = ids[row] ? pieces.find(ids[row]->piece) : pieces.end();
      if (piece != pieces.end() && match_of.try_emplace(piece->first, matches_.size()).second) {
        ASSIGN_OR_RETURN(matches_.emplace_back(piece->first).kept,
                         ParsePiece(piece->second.content));
      }
      Match* match = piece == pieces.end() ? nullptr : &matches_[match_of[piece->first]];
      if (match == nullptr || ids[row]->row >= match->kept.inputs.rows()) {
        Refuse(row,
               absl::StrCat("no prediction ", Quoted(ids_.text(row)), " of this model is kept"));
      } else if (!HasLabel(row)) {
        Refuse(row, "it has no label");
      } else if (const int64_t bit = int64_t{1} << ids[row]->row;
                 (piece->second.labelled & bit) != 0) {
        outcome_.feedback[row].effect = Effect::kDuplicate;
      } else {
        piece->second.labelled |= bit;
        match->in_piece.push_back(ids[row]->row);
        match->in_batch.push_back(row);
      }
    }
    return absl::OkStatus();
  }

  // A role's column is the batch's; or else the predicted row's; or else the output of that name,
  // as with a bandit's action.
  void Join(Match& match) {
    if (match.in_batch.empty()) return;
    const Buffer<uint32_t> in_piece(std::vector(match.in_piece));
    const Buffer<uint32_t> in_batch(std::vector(match.in_batch));
    for (KeptRows::Answer& answer : match.kept.answers)
      answer.output = answer.output.Select(in_piece);
    const Table inputs = match.kept.inputs.Select(in_piece);
    std::vector<NamedColumn> columns;
    if (live_ != nullptr) {
      const Schema& fields = live_->signature().inputs;
      for (const Field& field : fields) {
        if (const Column* column = inputs.Find(field.name))
          columns.push_back({field.name, *column});
      }
      if (columns.size() < fields.size()) {
        for (const uint32_t row : std::exchange(match.in_batch, {}))
          Refuse(row, absl::StrCat("its live head ", Bind(inputs, fields).status().message()));
        return;
      }
    }
    for (const auto& [role, field] : roles_) {
      const Column* found = inputs.Find(field.name);
      if (found == nullptr) found = match.kept.answers[match.kept.served].output.Find(role);
      if (found != nullptr || given_.contains(role)) match.truth.use.roles[role] = field.name;
      std::erase_if(columns,
                    [&name = field.name](const NamedColumn& input) { return input.name == name; });
      columns.push_back({field.name, given_.contains(role) ? given_.at(role).Select(in_batch)
                                     : found != nullptr
                                         ? *found
                                         : Column::Missing(field.type, in_batch.size())});
    }
    match.truth.table = Table(std::move(columns));
  }

  void PairLosses() {
    const auto make_scorer = model_->signature().task->make_scorer;
    std::vector<double> losses;
    std::unique_ptr<Scorer> scorer;
    for (const Match& match : matches_) {
      const std::vector<KeptRows::Answer>& answers = match.kept.answers;
      if (answers.size() < 2 || make_scorer == nullptr) continue;
      if (scorer == nullptr) scorer = make_scorer({.streaming = true, .losses = &losses});
      losses.clear();
      if (!scorer->Add(answers[0].output, match.truth).ok()) continue;
      const size_t count = losses.size();
      if (!scorer->Add(answers[1].output, match.truth).ok() || losses.size() != 2 * count) continue;
      PairedLosses& paired = paired_[{answers[0].version, answers[1].version}];
      for (size_t i = 0; i < count; ++i) paired.Add(losses[i], losses[count + i]);
    }
  }

  // With all that the batch changes in the store besides the log.
  LogBatch Stored(size_t rows_for_log) const {
    LogBatch batch = labels_.batch;
    batch.rows_left_out = ids_.rows() - rows_for_log;
    batch.also = [this](Sql& sql) -> absl::Status {
      std::map<int64_t, int64_t> bits;
      for (const Match& match : matches_) {
        for (const uint32_t row : match.in_piece) bits[match.number] |= int64_t{1} << row;
      }
      RETURN_IF_ERROR(MarkLabelled(sql, bits));
      for (const auto& [versions, sums] : paired_) {
        AddSplitLosses(sql, record_.id, versions.first, versions.second,
                       {sums.pairs, sums.incumbent, sums.candidate, sums.squared_differences});
      }
      return absl::OkStatus();
    };
    return batch;
  }

  absl::Status Count() {
    ASSIGN_OR_RETURN(const Appended counted, app_.database().WriteValue([&](Sql& sql) {
      return CountBatch(sql, record_.id, Stored(0));
    }));
    outcome_.position = counted.end;
    if (counted.duplicate) outcome_ = {counted.end, true};
    return absl::OkStatus();
  }

  // In the order of the batch.
  absl::Status Learn() {
    std::vector<Table> parts;
    std::vector<uint32_t> in_batch;
    for (const Match& match : matches_) {
      parts.push_back(match.truth.table);
      in_batch.insert(in_batch.end(), match.in_batch.begin(), match.in_batch.end());
    }
    std::vector<uint32_t> order(in_batch.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](uint32_t i) { return in_batch[i]; });
    std::ranges::sort(in_batch);
    ASSIGN_OR_RETURN(const Table rows, Concatenate(parts));
    const auto done = std::make_shared<std::promise<absl::StatusOr<UpdateOutcome>>>();
    RETURN_IF_ERROR(live_->Update(Stored(rows.rows()), rows.Select(std::move(order)),
                                  std::make_shared<UpdateStream>(),
                                  [done](auto outcome) { done->set_value(std::move(outcome)); }));
    ASSIGN_OR_RETURN(UpdateOutcome learned, done->get_future().get());
    outcome_.position = learned.position;
    for (size_t i = 0; i < learned.feedback.size(); ++i)
      outcome_.feedback[in_batch[i]] = learned.feedback[i];
    for (RefusedRow& refused : learned.refused)
      Refuse(in_batch[refused.row], std::move(refused.reason));
    if (learned.duplicate) outcome_ = std::move(learned);
    return absl::OkStatus();
  }

  // The batch is stored, so nothing here may fail it. A version may have been deleted.
  void Score(Scorer* scorer) {
    std::map<uint32_t, std::shared_ptr<ServedModel>> models;
    if (live_ != nullptr) models[0] = model_;
    for (const Match& match : matches_) {
      if (scorer != nullptr)
        scorer->Add(match.kept.answers[match.kept.served].output, match.truth).IgnoreError();
      if (!app_.options().monitoring) continue;
      for (const auto& [version, output] : match.kept.answers) {
        if (version != 0 && !models.contains(version))
          models[version] = app_.models().Load({labels_.model, version}).value_or(nullptr);
        if (const auto& model = models[version])
          model->monitor().served.Add(output, match.truth, std::nullopt);
      }
    }
  }

  App& app_;
  const LateLabels& labels_;
  const std::shared_ptr<ServedModel> model_;
  LiveModel* const live_;
  Column ids_;
  std::map<std::string, Field> roles_;
  std::map<std::string, Column> given_;  // By role.
  ModelRecord record_;
  std::vector<Match> matches_;
  std::map<std::pair<uint32_t, uint32_t>, PairedLosses> paired_;
  UpdateOutcome outcome_;
};

}  // namespace

absl::StatusOr<UpdateOutcome> ApplyLateLabels(App& app, const LateLabels& labels, Scorer* scorer) {
  return Retrying([&]() -> absl::StatusOr<UpdateOutcome> {
    ASSIGN_OR_RETURN(std::shared_ptr<ServedModel> model, app.models().Load({labels.model}));
    return LabelBatch(app, labels, std::move(model)).Apply(scorer);
  });
}

}  // namespace learnd
