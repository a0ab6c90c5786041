#include "core/learners/trees/foreign_model.h"

#include <algorithm>

#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"

namespace learnd::trees {

absl::StatusOr<Objective> FindObjective(std::span<const Objective> supported,
                                        absl::string_view name) {
  const auto found = std::ranges::find(supported, name, &Objective::name);
  if (found != supported.end()) return *found;
  return Invalid("the objective ", Quoted(name), " is not supported");
}

absl::StatusOr<ForeignModel> ForeignModel::Start(std::span<const std::string> names,
                                                 Objective objective, int64_t outputs) {
  if (objective.link == Link::kSoftmax) {
    if (outputs < 2 || outputs > int64_t{kMaxLabels}) {
      return Invalid("it has ", outputs, " classes; 2 to ", kMaxLabels, " are supported");
    }
  } else if (outputs != 1) {
    return Invalid("several outputs are not supported with the objective ", Quoted(objective.name));
  }
  ForeignModel model;
  Dictionary columns;
  for (const std::string& name : names) {
    const uint32_t index = columns.size();
    if (static_cast<uint32_t>(columns.Add(name)) != index) {
      return Invalid("two features are named ", Quoted(name));
    }
    model.signature_.inputs.push_back({name});
    model.features_.push_back({.input = index});
  }
  model.levels_.resize(names.size());
  // The files keep neither the target's name nor its labels.
  std::string target = kTargetRole;
  while (columns.Find(target) != kMissingCode) target += '_';
  model.signature_.roles[kTargetRole] = {target};
  model.signature_.task = objective.classifies ? &ClassificationTask() : &RegressionTask();
  for (int64_t label = 0; objective.classifies && label < std::max<int64_t>(outputs, 2); ++label) {
    model.labels_.push_back(absl::StrCat(label));
  }
  model.ensemble_.starts.resize(outputs);
  model.ensemble_.link = objective.link;
  return model;
}

absl::Status ForeignModel::NameCategories(size_t column, std::span<const std::string> names) {
  if (column >= levels_.size()) return Invalid("it lists the categories of an absent feature");
  levels_[column] = Levels(names);
  if (levels_[column].size() != names.size() || std::ranges::contains(names, "")) {
    return Invalid("feature ", Quoted(signature_.inputs[column].name),
                   " has an empty or repeated category, which is not supported");
  }
  signature_.inputs[column].type = ColumnType::kCategory;
  features_[column].kind = Feature::Kind::kCategory;
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> ForeignModel::FeatureOf(int64_t column, Feature::Kind kind) {
  if (column < 0 || column >= std::ssize(levels_)) {
    return Invalid("a split tests feature ", column, ", but there are ", levels_.size());
  }
  const Feature wanted = {.kind = kind, .input = static_cast<uint32_t>(column)};
  if (features_[column].has_levels()) {
    if (wanted.has_levels()) return column;
    return Invalid("comparing the categories of ", Quoted(signature_.inputs[column].name),
                   " by their order is not supported");
  }
  if (kind == Feature::Kind::kNumber) return column;
  const auto [found, added] = other_features_.try_emplace({wanted.input, kind}, features_.size());
  if (added) features_.push_back(wanted);
  return found->second;
}

absl::Status ForeignModel::AddTree(size_t nodes, int64_t output,
                                   absl::FunctionRef<absl::StatusOr<Node>(size_t)> read) {
  if (output < 0 || output >= std::ssize(ensemble_.starts)) {
    return Invalid("it belongs to class ", output, ", which the model lacks");
  }
  struct Pending {
    int64_t node;
    size_t parent;
    size_t side;
  };
  std::vector<bool> reached(nodes);
  for (std::vector<Pending> pending = {{}}; !pending.empty();) {
    const auto [index, parent, side] = pending.back();
    pending.pop_back();
    if (index < 0 || index >= std::ssize(reached)) return Invalid("a node's child is absent");
    if (reached[index]) return Invalid("its nodes form a cycle, or share a child");
    reached[index] = true;
    ASSIGN_OR_RETURN(Node node, read(index));
    uint32_t place = ensemble_.splits.size();
    if (node.is_leaf) {
      place = ensemble_.AddLeaf(std::array{LeafValue{static_cast<uint32_t>(output), node.value}});
    } else {
      ensemble_.splits.push_back({static_cast<uint32_t>(ensemble_.tests.size())});
      ensemble_.tests.push_back(std::move(node.test));
      pending.insert(pending.end(), {{node.children[1], place, 1}, {node.children[0], place, 0}});
    }
    if (index == 0) {
      ensemble_.roots.push_back(place);
    } else {
      ensemble_.splits[parent].next[side] = place;
      ensemble_.splits[parent].cover[side] = static_cast<float>(node.cover);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Model>> ForeignModel::Finish() && {
  return MakeTreeModel({kBoostedTrees, std::move(signature_), std::move(labels_),
                        Features(std::move(features_), std::move(levels_)), std::move(ensemble_)});
}

}  // namespace learnd::trees
