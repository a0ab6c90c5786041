#include "core/data/mail_rows.h"

#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd {

const Strings& SpamLabelNames() {
  static const Strings names = {"ham", "spam", "forget"};
  return names;
}

absl::StatusOr<MailColumns> MailColumns::Of(absl::string_view task, const Schema& inputs,
                                            const std::map<std::string, Field>& roles) {
  if (task != kSpamTask || inputs.size() != 1 || !roles.contains(kUserRole) ||
      !roles.contains(kTargetRole))
    return absl::FailedPreconditionError(absl::StrCat("it does ", task, " and is no spam filter"));
  return MailColumns{inputs[0].name, roles.at(kUserRole).name, roles.at(kTargetRole).name};
}

Table MailColumns::Rows(std::vector<std::string> messages, const std::string& name,
                        const std::vector<SpamLabel>& labels) const {
  CategoryBuilder users;
  for (size_t row = 0; row < messages.size(); ++row) users.Add(name);
  std::vector<NamedColumn> columns = {{message, Column::Bytes(std::move(messages))},
                                      {user, std::move(users).Finish()}};
  std::vector<int32_t> codes;
  for (const SpamLabel given : labels) codes.push_back(static_cast<int32_t>(given));
  if (!labels.empty())
    columns.emplace_back(label, Column::Categories(std::move(codes), SpamLabelNames()));
  return Table(std::move(columns));
}

absl::StatusOr<MailVerdict> MailVerdict::Of(const Table& outputs, size_t row) {
  static const Schema fields = {{"prediction", ColumnType::kCategory},
                                {"probabilities", ColumnType::kVector, 2},
                                {kThresholdColumn, ColumnType::kNumber}};
  ASSIGN_OR_RETURN(const Table bound, Bind(outputs, fields));
  if (row >= bound.rows()) return absl::InternalError("a message got no verdict");
  const std::span<const NamedColumn> columns = bound.columns();
  const Column* evidence = outputs.Find(kEvidenceColumn);
  return MailVerdict{columns[0].column.text(row) == "spam", columns[1].column.number(row, 1),
                     columns[2].column.number(row),
                     evidence == nullptr ? "" : std::string(evidence->text(row))};
}

}  // namespace learnd
