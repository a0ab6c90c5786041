#include "core/learners/spam/spam.h"

#include "core/evaluate/truth.h"
#include "core/features/column_choice.h"
#include "core/learners/spam/spam_model.h"
#include "core/learners/spam/task.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

// The user's column of a model that was made without one. It is not "user", which in a table of
// comments would be their author.
constexpr char kDefaultUserColumn[] = "mail_user";
constexpr size_t kRowsPerPiece = 64;
constexpr size_t kPiecesAtOnce = 8;

bool HoldsStrings(ColumnType type) {
  return type == ColumnType::kBytes || type == ColumnType::kText || type == ColumnType::kCategory;
}

// The only column of strings that has no other use is the message, whatever it looks like.
Dataset DeclareSoleMessage(Dataset data) {
  std::vector<const NamedColumn*> candidates;
  for (const NamedColumn& named : data.table.columns()) {
    if (HoldsStrings(named.column.type()) && !std::ranges::contains(data.use.ignored, named.name) &&
        !std::ranges::contains(data.use.roles | std::views::values, named.name)) {
      candidates.push_back(&named);
    }
  }
  if (candidates.size() == 1 && candidates[0]->column.type() != ColumnType::kBytes)
    data.use.types.emplace(candidates[0]->name, ColumnType::kText);
  return data;
}

absl::StatusOr<Signature> ChooseSpamSignature(Dataset data, std::vector<std::string>& notes) {
  if (data.table.rows() == 0) return Invalid("the data has no rows");
  if (data.table.Find(kDefaultUserColumn) != nullptr)
    data.use.roles.emplace(kUserRole, kDefaultUserColumn);
  std::vector<std::string> general_notes;
  ASSIGN_OR_RETURN(Signature signature,
                   ChooseColumns(DeclareSoleMessage(data), SpamTask(), general_notes));
  std::vector<std::string> messages;
  std::vector<std::string> unused;
  for (const Field& input : signature.inputs) {
    const bool is_message = input.type == ColumnType::kBytes || input.type == ColumnType::kText;
    (is_message ? messages : unused).push_back(input.name);
  }
  if (messages.size() != 1) {
    return Invalid("spam reads one column of text or raw mail, and the data has ",
                   messages.empty()
                       ? "none; declare it with --type COLUMN=text"
                       : QuotedList(messages) + "; leave the others out with --ignore");
  }
  std::erase_if(signature.inputs, [&](const Field& input) { return input.name != messages[0]; });
  if (!unused.empty()) notes.push_back(absl::StrCat("Not read: ", QuotedList(unused), "."));
  signature.roles.emplace(kUserRole, Field{kDefaultUserColumn});
  for (Field& field : signature.roles | std::views::values)
    field = {field.name, ColumnType::kCategory};
  return signature;
}

class SpamLearner final : public Learner {
 public:
  explicit SpamLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  // The same as streaming the rows in order, but that an unknown label is an error.
  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    ASSIGN_OR_RETURN(FitResult result, Start(data));
    OnlineModel& model = *result.model->online();
    RETURN_IF_ERROR(CheckLabels(data));
    const size_t rows = data.table.rows();
    for (size_t begin = 0; begin < rows; begin += kPiecesAtOnce * kRowsPerPiece) {
      RETURN_IF_ERROR(context.CheckCancelled());
      context.ReportProgress("learning", static_cast<double>(begin) / static_cast<double>(rows));
      std::vector<absl::StatusOr<Table>> pieces(kPiecesAtOnce);
      ParallelFor(pieces.size(), [&](size_t piece) {
        const size_t first = std::min(rows, begin + piece * kRowsPerPiece);
        pieces[piece] =
            model.Extract(data.table.Slice(first, std::min(rows, first + kRowsPerPiece)));
      });
      for (const absl::StatusOr<Table>& features : pieces) {
        RETURN_IF_ERROR(features.status());
        ASSIGN_OR_RETURN(const UpdateResult update, model.Update(*features));
        result.rows += features->rows() - update.refused.size();
      }
    }
    if (result.rows == 0) return Invalid("no row has both a message and a label");
    if (result.rows < rows) {
      result.notes.push_back(
          absl::StrCat("Left out ", rows - result.rows, " rows with no message or no label."));
    }
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    constexpr size_t kCellBytes = 20;
    constexpr size_t kExampleBytes = 24 << 10;
    const size_t rows = data.table.rows();
    const size_t users = data.role(kUserRole) == nullptr ? 0 : parameters_.Integer("users");
    return (kCellBytes << parameters_.Integer("bits")) +
           2 * sizeof(Record) * std::min<size_t>(rows, parameters_.Integer("window")) +
           kExampleBytes * std::min(rows, 3 * Ledger::kExamplesOfALabel) +
           2 * PersonalLayer::kCells * std::min(rows, users);
  }

  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseSpamSignature(sample, result.notes));
    result.model = std::make_unique<SpamModel>(std::move(signature), parameters_);
    return result;
  }

 private:
  static absl::Status CheckLabels(const Dataset& data) {
    ASSIGN_OR_RETURN(const Column labels, RoleColumn(data, kTargetRole, ColumnType::kCategory));
    for (size_t row = 0; row < labels.rows(); ++row) {
      if (labels.missing(row) || ParseSpamLabel(labels.text(row))) continue;
      return Invalid("row ", row + 1, " has the label ", Quoted(labels.text(row)),
                     "; use spam and ham, 1 and 0, or true and false");
    }
    return absl::OkStatus();
  }

  Parameters parameters_;
};

}  // namespace

CatalogEntry SpamEntry() {
  return {.name = kSpamLearner,
          .summary = "A spam filter for raw mail or plain text, which learns from feedback.",
          .tasks = {&SpamTask()},
          .online = true,
          .parameters = SpamModel::ParameterSpecs(),
          .create = [](const Parameters& parameters,
                       Learners /*children*/) -> absl::StatusOr<std::unique_ptr<Learner>> {
            return std::make_unique<SpamLearner>(parameters);
          },
          .load = SpamModel::Load};
}

}  // namespace learnd
