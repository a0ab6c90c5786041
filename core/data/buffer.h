#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace learnd {

// An immutable array whose copies share one block of memory.
template <class T>
class Buffer {
 public:
  using value_type = T;

  Buffer() = default;
  Buffer(std::initializer_list<T> values) : Buffer(std::vector<T>(values)) {}
  Buffer(std::vector<T> values) : size_(values.size()) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    const T* data = owner->data();
    data_ = std::shared_ptr<const T>(std::move(owner), data);
  }
  // A view of memory that `owner` keeps alive. With a null owner, the caller does.
  Buffer(std::span<const T> values, const std::shared_ptr<const void>& owner)
      : data_(owner, values.data()), size_(values.size()) {}

  const T* data() const { return data_.get(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  std::span<const T> span() const { return {data(), size_}; }

  Buffer Slice(size_t begin, size_t end) const {
    return Buffer(span().subspan(begin, end - begin), data_);
  }

 private:
  std::shared_ptr<const T> data_;
  size_t size_ = 0;
};

using Strings = Buffer<std::string>;

// Uninitialised memory on a cache-line boundary. Large blocks ask for huge pages, which makes
// first touching them several times cheaper.
std::shared_ptr<void> AllocateBytes(size_t size);

// Fills a Buffer of plain values without zeroing it first.
template <class T>
class BufferWriter {
 public:
  explicit BufferWriter(size_t size) : memory_(AllocateBytes(size * sizeof(T))), size_(size) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t size() const { return size_; }
  Buffer<T> Finish() && { return Buffer<T>({data(), size_}, memory_); }

 private:
  std::shared_ptr<void> memory_;
  size_t size_;
};

}  // namespace learnd
