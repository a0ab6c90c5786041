#include "core/model/state.h"

#include <xxhash.h>

#include <bit>
#include <cstring>

#include "absl/strings/strip.h"

// The format, all little-endian:
//   "LEARNDST", uint32 version, entries, uint64 XXH3 of everything before it.
//   An entry is a name and its data, each as a uint64 length and bytes, with a type byte between.
//   The data of a list of texts is each text in the same way.

namespace learnd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "LEARNDST";
constexpr uint32_t kFormatVersion = 1;
constexpr int kMaxDepth = 64;  // Bounds the recursion of every loader.
constexpr uint8_t kTextType = 's';
constexpr uint8_t kTextsType = 'S';

template <class T>
constexpr uint8_t kTypeOf = (std::is_floating_point_v<T> ? 0x20
                             : std::is_signed_v<T>       ? 0x10
                                                         : 0) +
                            sizeof(T);

template <class T>
void AppendFixed(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void AppendSized(std::string& out, absl::string_view bytes) {
  AppendFixed<uint64_t>(out, bytes.size());
  out.append(bytes.data(), bytes.size());
}

void AppendEntry(std::string& out, const std::string& name, uint8_t type, absl::string_view data) {
  AppendSized(out, name);
  AppendFixed(out, type);
  AppendSized(out, data);
}

template <class T>
bool ConsumeFixed(absl::string_view& in, T& value) {
  if (in.size() < sizeof(value)) return false;
  std::memcpy(&value, in.data(), sizeof(value));
  in.remove_prefix(sizeof(value));
  return true;
}

bool ConsumeSized(absl::string_view& in, absl::string_view& bytes) {
  uint64_t size = 0;
  if (!ConsumeFixed(in, size) || size > in.size()) return false;
  bytes = in.substr(0, size);
  in.remove_prefix(size);
  return true;
}

}  // namespace

bool IsState(absl::string_view bytes) { return bytes.substr(0, kMagic.size()) == kMagic; }

StateWriter::StateWriter() : bytes_(std::make_shared<std::string>(kMagic)) {
  AppendFixed(*bytes_, kFormatVersion);
}

template <StateElement T>
void StateWriter::Array(absl::string_view name, std::span<const T> values) {
  AppendEntry(*bytes_, absl::StrCat(prefix_, name), kTypeOf<T>,
              {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

void StateWriter::Text(absl::string_view name, absl::string_view text) {
  AppendEntry(*bytes_, absl::StrCat(prefix_, name), kTextType, text);
}

void StateWriter::Texts(absl::string_view name, std::span<const std::string> texts) {
  std::string data;
  for (const std::string& text : texts) AppendSized(data, text);
  AppendEntry(*bytes_, absl::StrCat(prefix_, name), kTextsType, data);
}

StateWriter StateWriter::Child(absl::string_view name) const {
  StateWriter child = *this;
  absl::StrAppend(&child.prefix_, name, "/");
  return child;
}

std::string StateWriter::Finish() && {
  AppendFixed<uint64_t>(*bytes_, XXH3_64bits(bytes_->data(), bytes_->size()));
  return std::move(*bytes_);
}

absl::StatusOr<StateReader> StateReader::Open(absl::string_view bytes) {
  absl::string_view in = bytes;
  uint32_t version = 0;
  if (!absl::ConsumePrefix(&in, kMagic) || !ConsumeFixed(in, version)) {
    return absl::DataLossError("this is not a learnd model");
  }
  if (version != kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the model is in format ", version, " and this build reads format ", kFormatVersion));
  }
  StateReader reader;
  uint64_t checksum = 0;
  if (in.size() < sizeof(checksum)) return reader.Damaged("it is cut short");
  in.remove_suffix(sizeof(checksum));
  std::memcpy(&checksum, in.end(), sizeof(checksum));
  if (checksum != XXH3_64bits(bytes.data(), bytes.size() - sizeof(checksum))) {
    return reader.Damaged("its checksum is wrong");
  }
  auto entries = std::make_shared<std::map<std::string, Entry>>();
  while (!in.empty()) {
    absl::string_view name;
    Entry entry{};
    if (!ConsumeSized(in, name) || !ConsumeFixed(in, entry.type) ||
        !ConsumeSized(in, entry.bytes) || !entries->emplace(name, entry).second) {
      return reader.Damaged("an entry is cut short or repeated");
    }
  }
  reader.entries_ = std::move(entries);
  return reader;
}

absl::StatusOr<absl::string_view> StateReader::Find(absl::string_view name, uint8_t type) const {
  if (depth_ > kMaxDepth) return Damaged("it is nested too deeply");
  const auto found = entries_->find(absl::StrCat(prefix_, name));
  if (found == entries_->end() || found->second.type != type) {
    return Damaged(absl::StrCat(Quoted(name), " is absent or of the wrong type"));
  }
  return found->second.bytes;
}

template <StateElement T>
absl::StatusOr<std::vector<T>> StateReader::Array(absl::string_view name,
                                                  std::optional<size_t> size) const {
  ASSIGN_OR_RETURN(const absl::string_view bytes, Find(name, kTypeOf<T>));
  const size_t count = bytes.size() / sizeof(T);
  if (bytes.size() % sizeof(T) != 0 || count != size.value_or(count)) {
    return Damaged(absl::StrCat(Quoted(name), " has the wrong length"));
  }
  std::vector<T> values(count);
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
  return values;
}

absl::StatusOr<std::string> StateReader::Text(absl::string_view name) const {
  ASSIGN_OR_RETURN(const absl::string_view bytes, Find(name, kTextType));
  return std::string(bytes);
}

absl::StatusOr<std::vector<std::string>> StateReader::Texts(absl::string_view name,
                                                            std::optional<size_t> size) const {
  ASSIGN_OR_RETURN(absl::string_view in, Find(name, kTextsType));
  std::vector<std::string> texts;
  for (absl::string_view text; !in.empty(); texts.emplace_back(text)) {
    if (!ConsumeSized(in, text)) return Damaged(absl::StrCat(Quoted(name), " is cut short"));
  }
  if (texts.size() != size.value_or(texts.size())) {
    return Damaged(absl::StrCat(Quoted(name), " has the wrong length"));
  }
  return texts;
}

StateReader StateReader::Child(absl::string_view name) const {
  StateReader child = *this;
  absl::StrAppend(&child.prefix_, name, "/");
  ++child.depth_;
  return child;
}

absl::Status StateReader::RequireVersion(absl::string_view name, uint32_t supported) const {
  ASSIGN_OR_RETURN(const uint32_t version, Scalar<uint32_t>(name));
  if (version == supported) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the model needs ", prefix_, name, " ", version,
                                                    " and this build has ", supported));
}

absl::Status StateReader::Damaged(absl::string_view problem) const {
  return absl::DataLossError(
      absl::StrCat("the model is damaged", prefix_.empty() ? "" : " at ", prefix_, ": ", problem));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define LEARND_INSTANTIATE(T)                                                      \
  template void StateWriter::Array<T>(absl::string_view, std::span<const T>);      \
  template absl::StatusOr<std::vector<T>> StateReader::Array<T>(absl::string_view, \
                                                                std::optional<size_t>) const
// NOLINTEND(bugprone-macro-parentheses)
LEARND_INSTANTIATE(uint8_t);
LEARND_INSTANTIATE(int32_t);
LEARND_INSTANTIATE(uint32_t);
LEARND_INSTANTIATE(uint64_t);
LEARND_INSTANTIATE(float);
LEARND_INSTANTIATE(double);

}  // namespace learnd
