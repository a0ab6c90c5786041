#include "core/learners/spam/spam_model.h"

#include <nlohmann/json.hpp>

#include "core/data/convert.h"
#include "core/features/supervised.h"
#include "core/features/text.h"
#include "core/learners/spam/evidence.h"
#include "core/learners/spam/task.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

constexpr size_t kLongestUser = 320;  // A mail address at its longest.

// The columns of Extract's output. A row that has no message has no identity.
const Schema& ExtractedFields() {
  static const Schema fields = {{"features", ColumnType::kBytes},
                                {"identity", ColumnType::kBytes},
                                {kUserRole, ColumnType::kCategory},
                                {kTargetRole, ColumnType::kCategory}};
  return fields;
}

FilterOptions OptionsOf(const Parameters& parameters) {
  return {static_cast<int>(parameters.Integer("bits")), parameters.Real("false_positive_rate"),
          static_cast<size_t>(parameters.Integer("window")),
          static_cast<size_t>(parameters.Integer("users")),
          static_cast<uint64_t>(parameters.Integer("seed"))};
}

std::string BytesOf(const MailIdentity& identity) {
  return {reinterpret_cast<const char*>(identity.data()), sizeof(identity)};
}

// Nothing if the cells are not such as Extract gives.
std::optional<SpamFilter::Message> ReadMessage(absl::string_view packed, absl::string_view identity,
                                               absl::string_view user, int bits) {
  std::optional<MailFeatures> features = MailFeatures::Unpack(packed, bits);
  if (!features || (!identity.empty() && identity.size() != sizeof(MailIdentity)))
    return std::nullopt;
  SpamFilter::Message message{.features = *std::move(features), .user = IdOfUser(user)};
  std::ranges::copy(identity, reinterpret_cast<char*>(message.identity.data()));
  return message;
}

// Why a row cannot be learned, or nothing.
std::string Objection(absl::string_view identity, absl::string_view user, absl::string_view label) {
  if (identity.empty()) return "it has no message";
  if (user.size() > kLongestUser)
    return absl::StrCat("a user's name may have ", kLongestUser, " bytes");
  if (ParseSpamLabel(label)) return "";
  return absl::StrCat(label.empty() ? "it has no label" : "its label is " + Quoted(label),
                      "; use spam, ham or forget");
}

std::vector<NamedColumn> OutputColumns(std::span<const SpamFilter::Verdict> verdicts) {
  std::vector<int32_t> classes;
  std::vector<double> probabilities;
  std::vector<double> thresholds;
  for (const SpamFilter::Verdict& verdict : verdicts) {
    classes.push_back(verdict.spam() ? 1 : 0);
    probabilities.insert(probabilities.end(), {Sigmoid(-verdict.score), Sigmoid(verdict.score)});
    thresholds.push_back(Sigmoid(verdict.threshold));
  }
  const Table table =
      ClassificationOutput(std::move(classes), std::move(probabilities), VerdictNames());
  std::vector<NamedColumn> columns(table.columns().begin(), table.columns().end());
  columns.emplace_back(kThresholdColumn, Column::Numbers(Buffer<double>(std::move(thresholds))));
  return columns;
}

}  // namespace

std::vector<ParameterSpec> SpamModel::ParameterSpecs() {
  using enum ParameterSpec::Type;
  return {
      {"false_positive_rate", kReal, "0.001", "The share of ham that may be called spam.", 1e-6,
       0.25},
      {"bits", kInteger, "22", "Features are hashed to 2^bits cells of 20 bytes.",
       MailHasher::kFewestBits, 24},
      {"window", kInteger, "100000",
       "Pieces of feedback that are remembered, to be recognised, relabelled or forgotten.", 100,
       1e7},
      {"users", kInteger, "20000",
       "Personal layers that are kept, of 32 KiB each. The longest silent makes room.", 1, 1e6}};
}

SpamModel::SpamModel(Signature signature, const Parameters& parameters)
    : SpamModel(std::move(signature), parameters, SpamFilter(OptionsOf(parameters))) {}

SpamModel::SpamModel(Signature signature, Parameters parameters, SpamFilter filter)
    : signature_(std::move(signature)),
      parameters_(std::move(parameters)),
      bits_(OptionsOf(parameters_).bits),
      filter_(std::move(filter)) {}

absl::StatusOr<std::unique_ptr<Model>> SpamModel::Load(const StateReader& state,
                                                       const Catalog& catalog) {
  RETURN_IF_ERROR(state.RequireVersion("hashing_version", kHashingVersion));
  RETURN_IF_ERROR(state.RequireVersion("mail_version", kMailFeaturesVersion));
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(state.Child("parameters")));
  ASSIGN_OR_RETURN(const CatalogEntry* entry, catalog.FindLearner(kSpamLearner));
  const absl::StatusOr<Parameters> parameters = Parameters::Resolve(entry->parameters, settings);
  if (!parameters.ok() || signature.task != &SpamTask() || signature.inputs.size() != 1 ||
      !signature.roles.contains(kUserRole)) {
    return state.Damaged("its columns or parameters are not a spam filter's");
  }
  ASSIGN_OR_RETURN(SpamFilter filter,
                   SpamFilter::Load(state.Child("filter"), OptionsOf(*parameters)));
  return std::unique_ptr<Model>(
      new SpamModel(std::move(signature), *parameters, std::move(filter)));
}

void SpamModel::Save(StateWriter& state) const {
  state.Scalar("hashing_version", kHashingVersion);
  state.Scalar("mail_version", kMailFeaturesVersion);
  SaveSignature(signature_, state.Child("signature"));
  SaveSettings(parameters_.settings(), state.Child("parameters"));
  filter_.Save(state.Child("filter"));
}

absl::StatusOr<Column> SpamModel::MessageColumn(const Table& rows) const {
  const std::string& name = signature_.inputs[0].name;
  const Column* column = rows.Find(name);
  if (column == nullptr) return AbsentColumnError(rows, name);
  if (column->type() == ColumnType::kBytes) return *column;
  return Convert(*column, {name, ColumnType::kText});
}

absl::StatusOr<Column> SpamModel::UserColumn(const Table& rows) const {
  const std::string& name = signature_.roles.at(kUserRole).name;
  const Column* column = rows.Find(name);
  if (column == nullptr) return Column::Missing(ColumnType::kCategory, rows.rows());
  return Convert(*column, {name, ColumnType::kCategory});
}

absl::StatusOr<Table> SpamModel::Predict(const Table& rows, PredictContext& context) const {
  ASSIGN_OR_RETURN(const Column messages, MessageColumn(rows));
  ASSIGN_OR_RETURN(const Column users, UserColumn(rows));
  MailHasher hasher(bits_);
  std::vector<SpamFilter::Verdict> verdicts;
  std::vector<std::string> evidence;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const Entity message = SplitMessage(messages.text(row));
    const std::vector<Passage> passages = ReadMail(message);
    const MailFeatures features = hasher.Hash(passages);
    verdicts.push_back(
        filter_.Judge(features, IdOfUser(users.text(row)), [&] { return Identify(message); }));
    if (context.explain)
      evidence.push_back(DescribeEvidence(filter_, verdicts.back(), passages, features, hasher));
  }
  std::vector<NamedColumn> columns = OutputColumns(verdicts);
  if (context.explain) columns.emplace_back(kEvidenceColumn, Column::Text(std::move(evidence)));
  return Table(std::move(columns));
}

Json SpamModel::Describe() const {
  const SharedLayer& shared = filter_.shared();
  Json mix = Json::object();
  const double* weight = shared.mixer().weights().data();
  for (const char* view : {"header words", "header 4-grams", "body words", "body 4-grams"}) {
    for (const char* expert : {"ratio", "AROW", "Bayes"})
      mix[absl::StrCat(view, ", ", expert)] = *weight++;
  }
  mix["bias"] = *weight;
  return {{"ready", shared.ready()},
          {"ham", shared.experts().messages(false)},
          {"spam", shared.experts().messages(true)},
          {"threshold", Sigmoid(shared.threshold())},
          {"remembered", filter_.remembered()},
          {"users", filter_.users()},
          {"mix", mix}};
}

absl::StatusOr<Table> SpamModel::Extract(const Table& rows) const {
  ASSIGN_OR_RETURN(const Column messages, MessageColumn(rows));
  ASSIGN_OR_RETURN(const Column users, UserColumn(rows));
  const Field target = {signature_.roles.at(kTargetRole).name, ColumnType::kCategory};
  ASSIGN_OR_RETURN(const Table labels, Bind(rows, {&target, 1}));
  MailHasher hasher(bits_);
  std::vector<std::string> features;
  std::vector<std::string> identities;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const Entity message = SplitMessage(messages.text(row));
    features.push_back(hasher.Hash(ReadMail(message)).Pack());
    identities.push_back(messages.missing(row) ? "" : BytesOf(Identify(message)));
  }
  const Schema& fields = ExtractedFields();
  return Table({{fields[0].name, Column::Bytes(std::move(features))},
                {fields[1].name, Column::Bytes(std::move(identities))},
                {fields[2].name, users},
                {fields[3].name, labels.columns()[0].column}});
}

absl::StatusOr<UpdateResult> SpamModel::Update(const Table& features) {
  ASSIGN_OR_RETURN(const Table bound, Bind(features, ExtractedFields()));
  const auto cell = [&](size_t column, size_t row) {
    return bound.columns()[column].column.text(row);
  };
  std::vector<SpamFilter::Message> messages;
  for (size_t row = 0; row < bound.rows(); ++row) {
    auto message = ReadMessage(cell(0, row), cell(1, row), cell(2, row), bits_);
    if (!message) return Invalid("the features of a message are damaged");
    messages.push_back(*std::move(message));
  }
  UpdateResult result;
  std::vector<SpamFilter::Verdict> verdicts;
  std::vector<int32_t> truth;
  for (size_t row = 0; SpamFilter::Message& message : messages) {
    const SpamFilter::Verdict verdict = filter_.Judge(message);
    Feedback& feedback = result.feedback.emplace_back(Effect::kRefused, Sigmoid(verdict.score));
    const std::optional<SpamLabel> label = ParseSpamLabel(cell(3, row));
    if (std::string reason = Objection(cell(1, row), cell(2, row), cell(3, row)); !reason.empty()) {
      result.refused.push_back({row, std::move(reason)});
    } else if (label == SpamLabel::kForget) {
      feedback.effect = filter_.Forget(message);
    } else {
      feedback.effect = filter_.Teach(std::move(message), label == SpamLabel::kSpam, verdict);
      verdicts.push_back(verdict);
      truth.push_back(static_cast<int32_t>(*label));
    }
    ++row;
  }
  result.predictions = Table(OutputColumns(verdicts));
  result.truth = {Table({{kTargetRole, Column::Categories(std::move(truth), VerdictNames())}}),
                  {{{kTargetRole, kTargetRole}}}};
  return result;
}

}  // namespace learnd
