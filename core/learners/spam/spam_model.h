#pragma once

#include "core/data/mail_rows.h"
#include "core/learners/spam/filter.h"
#include "core/model/catalog.h"

namespace learnd {

// The spam filter on tables. Its signature has one input, the message, and both roles; a table may
// leave out the user's column.
class SpamModel final : public OnlineModel {
 public:
  SpamModel(Signature signature, const Parameters& parameters);
  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog);
  static std::vector<ParameterSpec> ParameterSpecs();

  absl::string_view kind() const override { return kSpamLearner; }
  const Signature& signature() const override { return signature_; }
  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override;
  Json Describe() const override;
  void Save(StateWriter& state) const override;
  size_t MemoryBytes() const override { return filter_.MemoryBytes(); }

  absl::StatusOr<Table> Extract(const Table& rows) const override;
  absl::StatusOr<UpdateResult> Update(const Table& features) override;

 private:
  SpamModel(Signature signature, Parameters parameters, SpamFilter filter);

  absl::StatusOr<Column> MessageColumn(const Table& rows) const;
  absl::StatusOr<Column> UserColumn(const Table& rows) const;

  Signature signature_;
  Parameters parameters_;
  int bits_;
  SpamFilter filter_;
};

}  // namespace learnd
