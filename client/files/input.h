#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "core/data/buffer.h"

namespace learnd::client {

// The readable bytes that follow what Input::Take gives, for parsers that look ahead.
inline constexpr size_t kPadding = 64;

class InputFile;

// A stream of bytes. Gives at least one, unless it has ended or `deadline` passes while it waits.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  virtual absl::StatusOr<size_t> Read(std::span<char> out, absl::Time deadline) = 0;
  bool ended() const { return ended_; }

 protected:
  bool ended_ = false;
};

// A window on the bytes of a file: those that have been read and not yet consumed.
class Input {
 public:
  Input(std::shared_ptr<InputFile> file, std::unique_ptr<ByteStream> stream)
      : file_(std::move(file)), stream_(std::move(stream)) {}

  absl::string_view data() const { return {memory_.get() + begin_, end_ - begin_}; }
  // Whether data() is all that is left.
  bool ended() const { return stream_->ended(); }

  // Reads until data() has `size` bytes, the input ends, or `deadline` passes while waiting.
  absl::Status Fill(size_t size, absl::Time deadline = absl::InfiniteFuture());
  // Adds what one read gives, up to `most` bytes. False if that is nothing.
  absl::StatusOr<bool> ReadMore(size_t most, absl::Time deadline = absl::InfiniteFuture());
  // After the end: adds a line end unless data() is empty or has one.
  void EndLastLine();

  void Skip(size_t size) { begin_ += size; }
  // Consumes `size` bytes and gives them away.
  Buffer<char> Take(size_t size);

  // These four are thread-safe.
  const std::shared_ptr<InputFile>& file() const { return file_; }
  // For messages: the path, or "standard input".
  const std::string& name() const;
  std::optional<double> fraction() const;
  // Makes every read fail, one that is waiting on a pipe included.
  void Interrupt() const;

 private:
  // Moves data() to the start of new memory with room for `capacity` bytes.
  void Reallocate(size_t capacity);

  std::shared_ptr<InputFile> file_;
  std::unique_ptr<ByteStream> stream_;
  std::shared_ptr<char[]> memory_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

// The bytes of `path`, or of standard input for "-", inflated if they are gzipped. The first four
// have been read.
absl::StatusOr<std::unique_ptr<Input>> OpenInput(const std::string& path);

// `input` as UTF-8, unchecked, with no byte-order mark and a line feed at each line's end.
absl::StatusOr<std::unique_ptr<Input>> DecodeText(std::unique_ptr<Input> input,
                                                  const std::string& encoding);

}  // namespace learnd::client
