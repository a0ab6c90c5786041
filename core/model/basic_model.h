#pragma once

#include <memory>
#include <vector>

#include "core/data/builders.h"
#include "core/model/catalog.h"

// What the models and learners that use no adapter have in common.

namespace learnd {

// `Interface` is Model or OnlineModel.
template <class Interface>
class BasicModel : public Interface {
 public:
  BasicModel(const char* kind, Signature signature)
      : kind_(kind), signature_(std::move(signature)) {}

  absl::string_view kind() const final { return kind_; }
  const Signature& signature() const final { return signature_; }
  void Save(StateWriter& state) const final {
    SaveSignature(signature_, state.Child("signature"));
    SaveParts(state);
  }

 private:
  virtual void SaveParts(StateWriter& state) const = 0;

  const char* kind_;
  Signature signature_;
};

// The signature that a BasicModel saved, which must be of `task` and have at least `inputs` inputs.
inline absl::StatusOr<Signature> LoadBasicSignature(const StateReader& state,
                                                    const Catalog& catalog, const Task& task,
                                                    size_t inputs = 1) {
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  if (signature.task == &task && signature.inputs.size() >= inputs) return signature;
  return state.Damaged("its signature is not its learner's");
}

// The parameters that a model goes on using, which are those in `specs`.
inline void SaveParameters(const Parameters& parameters, const std::vector<ParameterSpec>& specs,
                           StateWriter& state) {
  Settings settings;
  for (const ParameterSpec& spec : specs) settings[spec.name] = parameters.Text(spec.name);
  SaveSettings(settings, state.Child("parameters"));
}
inline absl::StatusOr<Parameters> LoadParameters(const StateReader& state,
                                                 const std::vector<ParameterSpec>& specs) {
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(state.Child("parameters")));
  absl::StatusOr<Parameters> parameters = Parameters::Resolve(specs, settings);
  return parameters.ok() ? parameters : state.Damaged(parameters.status().message());
}

// Texts that are distinct and not empty.
inline absl::StatusOr<Dictionary> LoadDictionary(const StateReader& state, absl::string_view name) {
  ASSIGN_OR_RETURN(const std::vector<std::string> texts, state.Texts(name));
  Dictionary dictionary(texts);
  if (dictionary.size() == texts.size() && dictionary.Find("") == kMissingCode) return dictionary;
  return state.Damaged("a name is empty or repeated");
}

// CatalogEntry::create for a learner that is made from its parameters.
template <class Kind>
absl::StatusOr<std::unique_ptr<Learner>> CreateFrom(const Parameters& parameters,
                                                    Learners /*children*/) {
  return std::make_unique<Kind>(parameters);
}

inline Column DoubleColumn(std::vector<double> values) {
  return Column::Numbers(Buffer<double>(std::move(values)));
}

// "0", "1" and so on.
inline std::vector<std::string> CountingNames(size_t count, size_t first = 0) {
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) names.push_back(absl::StrCat(first + i));
  return names;
}

}  // namespace learnd
