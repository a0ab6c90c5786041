#include <cstring>
#include <nlohmann/json.hpp>

#include "core/features/text.h"
#include "core/math/random.h"
#include "tests/conformance/subject.h"

namespace learnd {
namespace {

absl::Status ReloadsTheSame(const Subject& subject) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(subject.Training()));
  ASSIGN_OR_RETURN(const TrainedModel loaded, subject.Reload(trained));
  const Table rows = subject.Holdout().table;
  ASSIGN_OR_RETURN(const Table expected, Predict(trained, rows));
  ASSIGN_OR_RETURN(const Table actual, Predict(loaded, rows));
  RETURN_IF_ERROR(Require(Cells(actual) == Cells(expected), "it predicts otherwise once loaded"));
  RETURN_IF_ERROR(Require(loaded.model->Describe().dump() == trained.model->Describe().dump(),
                          "it describes itself otherwise once loaded"));
  return Require(Encode(loaded) == Encode(trained), "it saves other bytes once loaded");
}

// An entry of the state format, which core/model/state.cc describes.
struct Entry {
  std::string name;
  char type;
  std::string data;
};

constexpr size_t kHeaderBytes = 12;

std::string Fixed(uint64_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

std::string TakeSized(absl::string_view& bytes) {
  uint64_t size = 0;
  std::memcpy(&size, bytes.data(), sizeof(size));
  std::string taken(bytes.substr(sizeof(size), size));
  bytes.remove_prefix(sizeof(size) + size);
  return taken;
}

std::vector<Entry> Entries(absl::string_view state) {
  std::vector<Entry> entries;
  for (state.remove_prefix(kHeaderBytes); state.size() > sizeof(uint64_t);) {
    Entry& entry = entries.emplace_back(TakeSized(state));
    entry.type = state.front();
    state.remove_prefix(1);
    entry.data = TakeSized(state);
  }
  return entries;
}

// `state` with other entries and a valid checksum.
std::string Rewritten(const std::string& state, const std::vector<Entry>& entries) {
  std::string bytes = state.substr(0, kHeaderBytes);
  for (const auto& [name, type, data] : entries) {
    absl::StrAppend(&bytes, Fixed(name.size()), name, std::string(1, type), Fixed(data.size()),
                    data);
  }
  return bytes + Fixed(StableHash(bytes));
}

// Other lengths, and values that are 0, off by one, huge, negative or NaN.
std::vector<std::string> Damages(const Entry& entry) {
  const std::string& data = entry.data;
  if (data.empty()) return {Fixed(0), Fixed(1) + "x"};
  std::vector<std::string> damages = {"", data + data};
  if (entry.type == 'S') {
    absl::string_view rest = data;
    const std::string first = TakeSized(rest);
    const std::string others(rest);
    for (const std::string& text : {std::string(), std::string("\xff"), first + "9"}) {
      damages.push_back(absl::StrCat(Fixed(text.size()), text, others));
    }
    damages.push_back(others);
    if (!rest.empty()) {
      const std::string second = TakeSized(rest);
      damages.push_back(absl::StrCat(Fixed(second.size()), second, others));
    }
    return damages;
  }
  const size_t element = entry.type == 's' ? 1 : entry.type & 0xF;
  damages.push_back(data.substr(element));
  for (const char fill : {'\x00', '\x01', '\x7f', '\xff'}) damages.emplace_back(data.size(), fill);
  for (const size_t byte : {size_t{0}, element / 2, data.size() - element, data.size() - 1}) {
    ++damages.emplace_back(data)[byte];
    --damages.emplace_back(data)[byte];
  }
  return damages;
}

// Its answers may be wrong or errors, but using it must be safe.
absl::Status UseDamaged(const TrainedModel& trained, const Table& rows) {
  if (const absl::StatusOr<Table> outputs = Predict(trained, rows); outputs.ok()) {
    RETURN_IF_ERROR(RequireWellFormed(*outputs, *trained.model->signature().task, rows.rows()));
  }
  PredictForScoring(trained, rows).IgnoreError();
  Random random(1);
  trained.model->Sample(0, 3, random).IgnoreError();
  if (OnlineModel* online = trained.model->online()) {
    const absl::StatusOr<Table> features = online->Extract(rows);
    if (features.ok()) online->Update(*features).IgnoreError();
  }
  RETURN_IF_ERROR(Require(trained.model->Describe().is_object(), "it cannot describe itself"));
  return Require(!Encode(trained).empty(), "it cannot be saved");
}

absl::Status RefusesOrSurvivesDamagedState(const Subject& subject) {
  Subject small = subject;  // The work grows with the square of an ensemble's size.
  if (std::ranges::contains(subject.entry->parameters, "members", &ParameterSpec::name)) {
    small.recipe.parameters["members"] = "2";
  }
  ASSIGN_OR_RETURN(const TrainedModel trained, small.Fit(subject.Training(60)));
  const std::string state = Encode(trained);
  for (const size_t at : {size_t{0}, state.size() / 2, state.size() - 1}) {
    std::string flipped = state;
    flipped[at] ^= 1;
    RETURN_IF_ERROR(Require(!DecodeModel(flipped, *subject.catalog).ok() &&
                                !DecodeModel(state.substr(0, at), *subject.catalog).ok(),
                            "state with a wrong checksum is accepted"));
  }

  std::vector<Entry> entries = Entries(state);
  RETURN_IF_ERROR(Require(Rewritten(state, entries) == state, "this check misreads the format"));
  const Table rows = subject.Holdout(8).table;
  for (Entry& entry : entries) {
    const std::string sound = entry.data;
    for (const std::string& damage : Damages(entry)) {
      entry.data = damage;
      const absl::StatusOr<TrainedModel> loaded =
          DecodeModel(Rewritten(state, entries), *subject.catalog);
      if (loaded.ok()) RETURN_IF_ERROR(WithContext(entry.name, UseDamaged(*loaded, rows)));
    }
    entry.data = sound;
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Check> StateChecks() {
  return {{"ReloadsTheSame", ReloadsTheSame, nullptr, true},
          {"RefusesOrSurvivesDamagedState", RefusesOrSurvivesDamagedState}};
}

}  // namespace learnd
