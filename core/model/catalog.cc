#include "core/model/catalog.h"

#include "core/model/dated.h"

namespace learnd {
namespace {

void SaveFields(std::span<const Field> fields, StateWriter state) {
  std::vector<std::string> names;
  std::vector<uint8_t> types;
  std::vector<uint32_t> widths;
  std::vector<uint8_t> items;
  for (const Field& field : fields) {
    names.push_back(field.name);
    types.push_back(static_cast<uint8_t>(field.type));
    widths.push_back(field.width);
    items.push_back(static_cast<uint8_t>(field.item));
  }
  state.Texts("names", names);
  state.Array("types", types);
  state.Array("widths", widths);
  state.Array("items", items);
}

absl::StatusOr<Schema> LoadFields(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto names, state.Texts("names"));
  ASSIGN_OR_RETURN(const auto types, state.Array<uint8_t>("types", names.size()));
  ASSIGN_OR_RETURN(const auto widths, state.Array<uint32_t>("widths", names.size()));
  ASSIGN_OR_RETURN(const auto items, state.Array<uint8_t>("items", names.size()));
  Schema fields;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto type = static_cast<ColumnType>(types[i]);
    const size_t most = type == ColumnType::kVector ? kMaxVectorWidth : 1;
    const auto item = static_cast<ColumnType>(items[i]);
    if (type > ColumnType::kList || item > ColumnType::kText || widths[i] == 0 ||
        widths[i] > most) {
      return state.Damaged("a column has an impossible type");
    }
    fields.push_back({names[i], type, widths[i], item});
  }
  return fields;
}

}  // namespace

Catalog::Catalog(std::vector<CatalogEntry> entries) : entries_(std::move(entries)) {
  for (CatalogEntry& entry : entries_) {
    entry.parameters.push_back({.name = "seed",
                                .type = ParameterSpec::Type::kInteger,
                                .default_value = "0",
                                .help = "Decides every random choice."});
  }
}

std::vector<const CatalogEntry*> Catalog::learners() const {
  std::vector<const CatalogEntry*> named;
  for (const CatalogEntry& entry : entries_) {
    if (entry.create != nullptr || entry.combine != nullptr) named.push_back(&entry);
  }
  return named;
}

absl::StatusOr<const CatalogEntry*> Catalog::FindLearner(absl::string_view name) const {
  std::vector<absl::string_view> names;
  for (const CatalogEntry* entry : learners()) {
    if (entry->name == name) return entry;
    names.push_back(entry->name);
  }
  return Invalid("there is no learner ", Quoted(name), "; the learners are ",
                 QuotedList(names, names.size()));
}

absl::StatusOr<Recipe> Catalog::Resolve(const Recipe& recipe) const {
  ASSIGN_OR_RETURN(const CatalogEntry* entry, FindLearner(recipe.learner));
  const std::string context = "learner " + Quoted(entry->name);
  const auto& children = recipe.children.empty() ? entry->default_children : recipe.children;
  if (entry->has_children == children.empty()) {
    return Invalid(context, entry->has_children ? " needs" : " takes no", " child learners");
  }
  const auto parameters = Parameters::Resolve(entry->parameters, recipe.parameters);
  RETURN_IF_ERROR(WithContext(context, parameters.status()));
  Recipe resolved{entry->name, parameters->settings()};
  for (const Recipe& child : children) {
    ASSIGN_OR_RETURN(resolved.children.emplace_back(), Resolve(child));
  }
  return resolved;
}

absl::StatusOr<std::unique_ptr<Learner>> Catalog::Create(const Recipe& recipe) const {
  ASSIGN_OR_RETURN(const Recipe resolved, Resolve(recipe));
  Learners children;
  for (const Recipe& child : resolved.children) {
    ASSIGN_OR_RETURN(children.emplace_back(), Create(child));
  }
  const CatalogEntry& entry = **FindLearner(resolved.learner);
  const Parameters parameters = *Parameters::Resolve(entry.parameters, resolved.parameters);
  if (entry.combine != nullptr) return entry.combine(parameters, resolved.children, *this);
  ASSIGN_OR_RETURN(std::unique_ptr<Learner> learner, entry.create(parameters, std::move(children)));
  return entry.has_children ? std::move(learner) : WithDates(std::move(learner));
}

absl::StatusOr<std::unique_ptr<Model>> Catalog::LoadModel(const StateReader& state) const {
  ASSIGN_OR_RETURN(const std::string kind, state.Text("kind"));
  for (const CatalogEntry& entry : entries_) {
    if (entry.name == kind && entry.load != nullptr) return entry.load(state.Child(kind), *this);
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the model needs ", Quoted(kind), ", which this build lacks"));
}

absl::StatusOr<Signature> Catalog::LoadSignature(const StateReader& state) const {
  Signature signature;
  ASSIGN_OR_RETURN(const std::string task_name, state.Text("task"));
  for (const CatalogEntry& entry : entries_) {
    for (const Task* task : entry.tasks) {
      if (task->name == task_name) signature.task = task;
    }
  }
  if (signature.task == nullptr) return state.Damaged("its task is unknown");
  ASSIGN_OR_RETURN(signature.inputs, LoadFields(state.Child("inputs")));
  ASSIGN_OR_RETURN(const Schema fields, LoadFields(state.Child("role_columns")));
  ASSIGN_OR_RETURN(const auto roles, state.Texts("roles", fields.size()));
  for (size_t i = 0; i < roles.size(); ++i) signature.roles[roles[i]] = fields[i];
  for (const Task::Role& role : signature.task->roles) {
    if (role.required && !signature.roles.contains(role.name)) {
      return state.Damaged("a role has no column");
    }
  }
  return signature;
}

void SaveModel(const Model& model, StateWriter state) {
  state.Text("kind", model.kind());
  StateWriter own = state.Child(model.kind());
  model.Save(own);
}

void SaveSettings(const Settings& settings, StateWriter state) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const auto& [name, value] : settings) {
    names.push_back(name);
    values.push_back(value);
  }
  state.Texts("names", names);
  state.Texts("values", values);
}

absl::StatusOr<Settings> LoadSettings(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto names, state.Texts("names"));
  ASSIGN_OR_RETURN(const auto values, state.Texts("values", names.size()));
  Settings settings;
  for (size_t i = 0; i < names.size(); ++i) settings[names[i]] = values[i];
  return settings;
}

void SaveSignature(const Signature& signature, StateWriter state) {
  state.Text("task", signature.task->name);
  SaveFields(signature.inputs, state.Child("inputs"));
  std::vector<std::string> roles;
  Schema fields;
  for (const auto& [role, field] : signature.roles) {
    roles.push_back(role);
    fields.push_back(field);
  }
  state.Texts("roles", roles);
  SaveFields(fields, state.Child("role_columns"));
}

}  // namespace learnd
