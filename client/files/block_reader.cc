#include "client/files/block_reader.h"

#include <sched.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kPrefixLines = 1 + kSampleRows;
constexpr size_t kPrefixBytes = 4 * kMebibyte;
constexpr size_t kFewestPrefixLines = 4;
constexpr size_t kMostRowBytes = 32 * kMebibyte;
constexpr size_t kReadBytes = size_t{64} << 10;
constexpr int kMostWorkers = 4;
// How long rows from a pipe wait for company.
constexpr absl::Duration kLinger = absl::Milliseconds(20);

size_t CountLines(absl::string_view text) {
  size_t lines = 0;
  for (size_t at = text.find('\n'); at != absl::string_view::npos; at = text.find('\n', at + 1)) {
    ++lines;
  }
  return lines;
}

absl::Status RowTooLong() {
  return Invalid("the row is longer than 32 MiB; check for a quote that is never closed");
}

// Enough for about 65,000 cells, which stay in cache, yet enough rows to repay each column's costs.
size_t BlockBytes(const Prefix& prefix, size_t columns) {
  const size_t row_bytes = prefix.text.size() / std::max<size_t>(1, CountLines(prefix.text)) + 1;
  const size_t usual = std::min(kMebibyte, row_bytes * (size_t{1} << 16) / columns);
  return std::clamp(std::max(usual, row_bytes * 256), kReadBytes, 4 * kMebibyte);
}

int CountWorkers() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? std::min(CPU_COUNT(&cpus), kMostWorkers)
                                                        : 1;
}

}  // namespace

BlockBuilder::BlockBuilder(const ColumnPlans& plans, const CellRules& rules, size_t most_rows,
                           std::optional<uint64_t> header_hash)
    : header_hash_(header_hash) {
  columns_.reserve(plans.size());
  for (const ColumnPlan& plan : plans) columns_.emplace_back(plan, rules, most_rows);
  lines_.reserve(most_rows);
  if (header_hash) hashes_.reserve(most_rows);
}

void BlockBuilder::EndRow(absl::string_view text, size_t lines) {
  lines_.push_back(line_);
  line_ += lines;
  if (!header_hash_) return;
  absl::ConsumeSuffix(&text, "\r");
  hashes_.push_back(XXH3_64bits(text.data(), text.size()) + *header_hash_);
}

// The rows of a block up to any error. Lines count from the block's first.
struct ParsedBlock {
  ParsedBlock() = default;
  ParsedBlock(BlockBuilder&& builder, absl::Status outcome)
      : lines(std::move(builder.lines_)),
        hashes(std::move(builder.hashes_)),
        end_line(builder.line_),
        status(std::move(outcome)),
        blamed(std::move(builder.blamed_)) {
    const bool settles = std::ranges::any_of(builder.columns_, &ColumnReader::settled);
    std::vector<NamedColumn> columns;
    for (ColumnReader& column : builder.columns_) {
      if (settles) settled_plans.push_back(column.plan());
      if (column.plan().skipped) continue;
      std::string name = column.plan().name;
      columns.push_back({std::move(name), std::move(column).Finish(lines.size())});
    }
    table = Table(std::move(columns));
  }

  Table table;
  std::vector<uint64_t> lines;
  std::vector<uint64_t> hashes;
  uint64_t end_line = 0;
  absl::Status status;
  std::optional<std::string> blamed;
  bool located = false;  // The error already says where it is.
  bool last = false;
  // If a column had its first value here: the plans from now on, and the block's text.
  ColumnPlans settled_plans;
  Buffer<char> text;
};

namespace {

class BlockReader : public TableReader {
 public:
  BlockReader(std::unique_ptr<Input> input, const Prefix& prefix, TextLayout layout, bool hash_rows)
      : input_(std::move(input)),
        layout_(std::move(layout)),
        block_bytes_(BlockBytes(prefix, layout_.plans.size())),
        worker_count_(prefix.whole_file ? 0 : CountWorkers()),
        line_(1 + CountLines(prefix.text.substr(0, layout_.header_bytes))),
        plans_(std::make_shared<ColumnPlans>(layout_.plans)) {
    if (hash_rows) header_hash_ = XXH3_64bits(layout_.header.data(), layout_.header.size());
    input_->Skip(layout_.header_bytes);
    for (int count = 0; count < worker_count_; ++count) {
      workers_.emplace_back([this] {
        while (ReadBlock()) {
        }
      });
    }
  }

  ~BlockReader() override {
    {
      const std::lock_guard lock(mutex_);
      stopped_ = true;
    }
    room_.notify_all();
    input_->Interrupt();
    for (std::thread& worker : workers_) worker.join();
  }

  absl::StatusOr<std::optional<RowBatch>> Next() override {
    while (!end_) {
      ParsedBlock block = NextBlock();
      for (uint64_t& line : block.lines) line += line_;
      line_ += block.end_line;
      if (block.last || !block.status.ok()) end_ = Explain(block);
      if (block.lines.empty() && (gave_rows_ || end_ != absl::OkStatus())) continue;
      gave_rows_ = true;
      return RowBatch{std::move(block.table), std::move(block.lines), std::move(block.hashes)};
    }
    RETURN_IF_ERROR(*end_);
    return std::nullopt;
  }

  std::string Locate(uint64_t place) const override {
    return absl::StrCat(input_->name(), " line ", place);
  }
  std::optional<double> fraction() const override { return input_->fraction(); }
  std::vector<std::string> notes() const override { return layout_.notes; }
  std::string default_target() const override { return layout_.default_target; }

 private:
  absl::Status Explain(const ParsedBlock& block) const {
    if (block.located) return block.status;
    const std::string column = block.blamed ? absl::StrCat(", column ", Quoted(*block.blamed)) : "";
    return WithContext(Locate(line_) + column, block.status);
  }

  // The length of the whole rows in the first `limit` bytes. Blank lines after them are held
  // back, since at the end of a file they are never rows.
  size_t FindCut(size_t limit) const {
    const absl::string_view text = input_->data().substr(0, limit);
    const size_t last = text.substr(0, layout_.format->WholeRows(text)).find_last_not_of("\r\n");
    return last == absl::string_view::npos ? 0 : text.find('\n', last) + 1;
  }

  // The next block's text: empty at the end, and nothing if a row is too long.
  absl::StatusOr<std::optional<Buffer<char>>> CutBlock() {
    for (size_t limit = block_bytes_; limit <= 2 * kMostRowBytes;) {
      RETURN_IF_ERROR(input_->Fill(limit, absl::Now() + kLinger));
      if (input_->ended()) input_->EndLastLine();
      if (const size_t cut = FindCut(limit); cut > 0) return input_->Take(cut);
      const absl::string_view rest = input_->data();
      if (rest.size() > kMostRowBytes) break;
      if (rest.size() >= limit) {
        limit = std::min(2 * limit, kMostRowBytes + 2);
      } else if (input_->ended()) {
        // Whatever is left, other than blank lines, is a broken row for the parser to name.
        const bool blank = rest.find_first_not_of("\r\n") == absl::string_view::npos;
        return input_->Take(blank ? 0 : rest.size());
      } else {
        RETURN_IF_ERROR(input_->ReadMore(kReadBytes).status());
      }
    }
    return std::nullopt;
  }

  ParsedBlock Parse(const Buffer<char>& bytes, const ColumnPlans& plans) const {
    const absl::string_view text(bytes.data(), bytes.size());
    const size_t most_rows = std::min(CountLines(text), layout_.format->MostRows(text.size()));
    BlockBuilder builder(plans, layout_.rules, most_rows, header_hash_);
    absl::Status status = layout_.format->Parse(text, builder);
    ParsedBlock block(std::move(builder), std::move(status));
    block.last = text.empty();
    if (!block.settled_plans.empty()) block.text = bytes;
    return block;
  }

  // Cuts and parses one block. False if there will be no more.
  bool ReadBlock() {
    std::unique_lock input_lock(input_mutex_);
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return stopped_ || blocks_cut_ < blocks_given_ + worker_count_ + 2; });
    if (stopped_) return false;
    const size_t index = blocks_cut_++;
    lock.unlock();

    const absl::StatusOr<std::optional<Buffer<char>>> text = CutBlock();
    const bool more = text.ok() && *text && !(*text)->empty();
    lock.lock();
    stopped_ = stopped_ || !more;
    const std::shared_ptr<const ColumnPlans> plans = plans_;
    lock.unlock();
    input_lock.unlock();

    ParsedBlock block;
    if (text.ok() && *text) {
      block = Parse(**text, *plans);
    } else {
      block.status = text.ok() ? RowTooLong() : text.status();
      block.located = !text.ok();
    }
    lock.lock();
    parsed_[index] = std::move(block);
    ready_.notify_one();
    return more;
  }

  ParsedBlock NextBlock() {
    if (workers_.empty()) ReadBlock();
    std::unique_lock lock(mutex_);
    ready_.wait(lock, [&] { return parsed_.contains(blocks_given_); });
    ParsedBlock block = std::move(parsed_.extract(blocks_given_++).mapped());
    lock.unlock();
    room_.notify_one();
    if (block.settled_plans.empty()) return block;

    // Its worker could not know whether an earlier block would settle the same column first.
    block = Parse(block.text, *plans_);
    if (!block.settled_plans.empty()) {
      lock.lock();
      plans_ = std::make_shared<ColumnPlans>(std::move(block.settled_plans));
    }
    return block;
  }

  const std::unique_ptr<Input> input_;  // Read under input_mutex_.
  const TextLayout layout_;
  const size_t block_bytes_;
  const int worker_count_;
  std::optional<uint64_t> header_hash_;

  // The caller's.
  uint64_t line_;
  bool gave_rows_ = false;
  std::optional<absl::Status> end_;

  std::mutex input_mutex_;  // Taken before mutex_.
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::shared_ptr<const ColumnPlans> plans_;  // Only the caller changes it.
  std::map<size_t, ParsedBlock> parsed_;
  size_t blocks_cut_ = 0;
  size_t blocks_given_ = 0;
  bool stopped_ = false;

  std::vector<std::thread> workers_;
};

}  // namespace

absl::StatusOr<Prefix> ReadPrefix(Input& input, bool patient) {
  size_t lines = 0;
  size_t size = 0;
  size_t searched = 0;
  absl::Time deadline = absl::InfiniteFuture();
  while (lines < kPrefixLines && (size < kPrefixBytes || lines < kFewestPrefixLines)) {
    const absl::string_view text = input.data();
    if (const size_t end = text.find('\n', searched); end != absl::string_view::npos) {
      size = searched = end + 1;
      // A line of JSON needs no header, and may be all that comes for a while.
      const bool has_row = ++lines >= 2 || absl::StartsWith(text, "{");
      if (!patient && has_row) deadline = std::min(deadline, absl::Now() + 5 * kLinger);
      continue;
    }
    searched = text.size();
    if (searched - size > kMostRowBytes) {
      return WithContext(absl::StrCat(input.name(), " line ", lines + 1), RowTooLong());
    }
    ASSIGN_OR_RETURN(const bool more, input.ReadMore(kReadBytes, deadline));
    if (input.ended()) input.EndLastLine();
    if (!more && input.data().size() == searched) break;
  }
  Prefix prefix = {input.name(), input.data().substr(0, size),
                   input.ended() && size == input.data().size()};
  if (prefix.whole_file && Trim(prefix.text).empty()) return Invalid(input.name(), " is empty");
  if (absl::StrContains(prefix.text.substr(0, prefix.text.find('\n')), '\0')) {
    return Invalid(input.name(), " is not UTF-8 text; if it is text, name its encoding, as in ",
                   "--encoding utf-16le");
  }
  return prefix;
}

std::unique_ptr<TableReader> ReadInBlocks(std::unique_ptr<Input> input, const Prefix& prefix,
                                          TextLayout layout, bool hash_rows) {
  return std::make_unique<BlockReader>(std::move(input), prefix, std::move(layout), hash_rows);
}

}  // namespace learnd::client
