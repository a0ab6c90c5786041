#include "client/files/input.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/data/status.h"

namespace learnd::client {

// An open file or pipe, beneath any decoding.
class InputFile {
 public:
  InputFile(std::string name, int descriptor) : name_(std::move(name)), descriptor_(descriptor) {
    struct stat facts = {};
    if (fstat(descriptor_, &facts) == 0 && S_ISREG(facts.st_mode)) size_ = facts.st_size;
    // A pipe's usual 64 KiB would wake both ends too often.
    if (S_ISFIFO(facts.st_mode)) fcntl(descriptor_, F_SETPIPE_SZ, 1 << 20);
  }
  ~InputFile() {
    close(descriptor_);
    close(interruption_);
  }

  // Nothing if `deadline` passes; 0 at the end.
  absl::StatusOr<std::optional<size_t>> Read(std::span<char> out, absl::Time deadline) {
    while (true) {
      pollfd waits[] = {{descriptor_, POLLIN}, {interruption_, POLLIN}};
      const timespec patience = absl::ToTimespec(std::max(deadline - absl::Now(), {}));
      const int ready =
          ppoll(waits, 2, deadline == absl::InfiniteFuture() ? nullptr : &patience, nullptr);
      if (ready == 0) return std::nullopt;
      if (waits[1].revents != 0) return absl::CancelledError("reading was interrupted");
      const ssize_t count = ready < 0 ? -1 : read(descriptor_, out.data(), out.size());
      if (count >= 0) {
        position_ += count;
        return count;
      }
      if (errno != EINTR && errno != EAGAIN) {
        return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", name_));
      }
    }
  }

  const std::string& name() const { return name_; }
  std::optional<double> fraction() const {
    if (size_ == 0) return std::nullopt;
    return std::min(1.0, static_cast<double>(position_) / static_cast<double>(size_));
  }
  void Interrupt() const { eventfd_write(interruption_, 1); }

 private:
  std::string name_;
  int descriptor_;
  int interruption_ = eventfd(0, EFD_CLOEXEC);
  size_t size_ = 0;
  std::atomic<size_t> position_ = 0;
};

namespace {

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr size_t kSignatureBytes = 4;

class PlainBytes : public ByteStream {
 public:
  explicit PlainBytes(std::shared_ptr<InputFile> file) : file_(std::move(file)) {}

  absl::StatusOr<size_t> Read(std::span<char> out, absl::Time deadline) override {
    ASSIGN_OR_RETURN(const std::optional<size_t> count, file_->Read(out, deadline));
    ended_ = count == 0;
    return count.value_or(0);
  }

 private:
  std::shared_ptr<InputFile> file_;
};

// A stream made from the bytes of another.
class Filter : public ByteStream {
 public:
  explicit Filter(std::unique_ptr<Input> source) : source_(std::move(source)) {}

  absl::StatusOr<size_t> Read(std::span<char> out, absl::Time deadline) final {
    while (true) {
      ASSIGN_OR_RETURN(const size_t count, Convert(*source_, out));
      if (count > 0) return count;
      if (!source_->data().empty()) continue;
      if (source_->ended()) {
        RETURN_IF_ERROR(CheckEnd(*source_));
        ended_ = true;
        return 0;
      }
      ASSIGN_OR_RETURN(const bool more, source_->ReadMore(kReadBytes, deadline));
      if (!more && !source_->ended()) return 0;
    }
  }

 private:
  // Consumes some of source.data(), if there is any, or writes some output. Returns its size.
  virtual absl::StatusOr<size_t> Convert(Input& source, std::span<char> out) = 0;
  virtual absl::Status CheckEnd(const Input& /*source*/) const { return absl::OkStatus(); }

  std::unique_ptr<Input> source_;
};

// ISA-L inflates over twice as fast as zlib.
class Gunzip : public Filter {
 public:
  using Filter::Filter;

 private:
  enum class Place : uint8_t { kBetweenMembers, kInHeader, kInBody };

  absl::StatusOr<size_t> Convert(Input& source, std::span<char> out) override {
    const absl::string_view in = source.data();
    if (place_ != Place::kInBody && in.empty()) return 0;
    if (place_ == Place::kBetweenMembers) {
      isal_inflate_init(&state_);
      isal_gzip_header_init(&header_);
      state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
      place_ = Place::kInHeader;
    }
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
    state_.avail_in = in.size();
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = out.size();
    int result = ISAL_DECOMP_OK;
    if (place_ == Place::kInHeader) result = isal_read_gzip_header(&state_, &header_);
    if (result == ISAL_DECOMP_OK) {
      result = isal_inflate(&state_);
      place_ = state_.block_state == ISAL_BLOCK_FINISH ? Place::kBetweenMembers : Place::kInBody;
    }
    if (result != ISAL_DECOMP_OK && result != ISAL_END_INPUT) {
      return Invalid(source.name(), " is a damaged gzip file");
    }
    source.Skip(in.size() - state_.avail_in);
    return out.size() - state_.avail_out;
  }

  absl::Status CheckEnd(const Input& source) const override {
    if (place_ == Place::kBetweenMembers) return absl::OkStatus();
    return Invalid(source.name(), " is a gzip file that has been cut short");
  }

  inflate_state state_ = {};
  isal_gzip_header header_ = {};
  Place place_ = Place::kBetweenMembers;
};

class Transcoder : public Filter {
 public:
  Transcoder(std::unique_ptr<Input> source, UConverter* from, std::string encoding)
      : Filter(std::move(source)), encoding_(std::move(encoding)), from_(from) {
    UErrorCode error = U_ZERO_ERROR;
    to_.adoptInstead(ucnv_open("UTF-8", &error));
    ucnv_setToUCallBack(from, UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &error);
    LEARND_CHECK(U_SUCCESS(error));
  }

 private:
  absl::StatusOr<size_t> Convert(Input& source, std::span<char> out) override {
    const absl::string_view in = source.data();
    const char* read = in.data();
    char* written = out.data();
    UErrorCode error = U_ZERO_ERROR;
    ucnv_convertEx(to_.getAlias(), from_.getAlias(), &written, out.data() + out.size(), &read,
                   in.end(), pivot_.begin(), &pivot_read_, &pivot_written_, pivot_.end(),
                   /*reset=*/0, /*flush=*/static_cast<UBool>(source.ended()), &error);

    if (U_FAILURE(error) && error != U_BUFFER_OVERFLOW_ERROR) {
      return Invalid(source.name(), " is not valid ", encoding_,
                     "; name the file's encoding with --encoding");
    }
    source.Skip(read - in.data());
    return written - out.data();
  }

  std::string encoding_;
  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  std::array<UChar, 4096> pivot_ = {};
  UChar* pivot_read_ = pivot_.data();
  UChar* pivot_written_ = pivot_.data();
};

// For files whose lines end in a carriage return alone.
class ReturnsToLineFeeds : public Filter {
 public:
  using Filter::Filter;

 private:
  absl::StatusOr<size_t> Convert(Input& source, std::span<char> out) override {
    const absl::string_view in = source.data().substr(0, out.size());
    std::ranges::replace_copy(in, out.begin(), '\r', '\n');
    source.Skip(in.size());
    return in.size();
  }
};

template <class Stream, class... Arguments>
absl::StatusOr<std::unique_ptr<Input>> Through(std::unique_ptr<Input> source,
                                               const Arguments&... arguments) {
  const std::shared_ptr<InputFile> file = source->file();
  auto input =
      std::make_unique<Input>(file, std::make_unique<Stream>(std::move(source), arguments...));
  RETURN_IF_ERROR(input->Fill(kSignatureBytes));
  return input;
}

absl::StatusOr<bool> FirstLineEndsInReturn(Input& input) {
  constexpr size_t kMostBytes = size_t{1} << 20;
  while (true) {
    const absl::string_view text = input.data();
    const size_t end = text.find_first_of("\r\n");
    const size_t next = text.find_first_not_of('\r', end);
    if (next != absl::string_view::npos) return text[next] != '\n';
    if (input.ended() || text.size() > kMostBytes) return false;
    RETURN_IF_ERROR(input.ReadMore(kReadBytes).status());
  }
}

}  // namespace

absl::Status Input::Fill(size_t size, absl::Time deadline) {
  while (data().size() < size) {
    ASSIGN_OR_RETURN(const bool more,
                     ReadMore(std::max(size - data().size(), size_t{4096}), deadline));
    if (!more) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Input::ReadMore(size_t most, absl::Time deadline) {
  if (ended()) return false;
  if (end_ + most > capacity_) Reallocate(2 * data().size() + most);
  ASSIGN_OR_RETURN(const size_t count, stream_->Read({memory_.get() + end_, most}, deadline));
  end_ += count;
  return count > 0;
}

void Input::EndLastLine() {
  if (data().empty() || data().back() == '\n') return;
  if (end_ == capacity_) Reallocate(data().size() + 1);
  memory_[end_++] = '\n';
}

Buffer<char> Input::Take(size_t size) {
  // Whichever part is smaller is copied.
  std::shared_ptr<char[]> owner = memory_;
  char* taken = memory_.get() + begin_;
  Skip(size);
  if (data().size() <= size) {
    Reallocate(data().size());
  } else {
    owner = std::shared_ptr<char[]>(new char[size + kPadding]);
    taken = static_cast<char*>(std::memcpy(owner.get(), taken, size));
  }
  std::memset(taken + size, 0, kPadding);
  return {{taken, size}, owner};
}

void Input::Reallocate(size_t capacity) {
  std::shared_ptr<char[]> memory(new char[capacity + kPadding]);
  std::ranges::copy(data(), memory.get());
  end_ -= begin_;
  begin_ = 0;
  capacity_ = capacity;
  memory_ = std::move(memory);
}

const std::string& Input::name() const { return file_->name(); }
std::optional<double> Input::fraction() const { return file_->fraction(); }
void Input::Interrupt() const { file_->Interrupt(); }

absl::StatusOr<std::unique_ptr<Input>> OpenInput(const std::string& path) {
  const bool standard = path == "-";
  const std::string name = standard ? "standard input" : path;
  const int descriptor =
      standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", name));
  const auto file = std::make_shared<InputFile>(name, descriptor);
  auto input = std::make_unique<Input>(file, std::make_unique<PlainBytes>(file));
  RETURN_IF_ERROR(input->Fill(kSignatureBytes));
  if (absl::StartsWith(input->data(), "\x1F\x8B")) return Through<Gunzip>(std::move(input));
  return input;
}

absl::StatusOr<std::unique_ptr<Input>> DecodeText(std::unique_ptr<Input> input,
                                                  const std::string& encoding) {
  UErrorCode error = U_ZERO_ERROR;
  const absl::string_view start = input->data().substr(0, kSignatureBytes);
  const char* marked = ucnv_detectUnicodeSignature(start.data(), static_cast<int32_t>(start.size()),
                                                   nullptr, &error);
  const std::string name = marked != nullptr ? marked : encoding;
  if (!name.empty() && ucnv_compareNames(name.c_str(), "UTF-8") != 0) {
    UConverter* converter = ucnv_open(name.c_str(), &error);
    if (U_FAILURE(error)) {
      return Invalid("unknown encoding ", Quoted(name), "; try a name such as windows-1252");
    }
    ASSIGN_OR_RETURN(input, Through<Transcoder>(std::move(input), converter, name));
  }
  constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (absl::StartsWith(input->data(), kByteOrderMark)) input->Skip(kByteOrderMark.size());
  ASSIGN_OR_RETURN(const bool returns, FirstLineEndsInReturn(*input));
  if (returns) return Through<ReturnsToLineFeeds>(std::move(input));
  return input;
}

}  // namespace learnd::client
