// Memory for tensors.
#pragma once

#include <cstddef>
#include <memory>

namespace zoo {

class Storage {
 public:
  // Allocates `bytes`, aligned to a cache line. Throws std::bad_alloc.
  explicit Storage(size_t bytes);
  // Borrows memory that lives as long as `owner`.
  Storage(void* data, size_t bytes, std::shared_ptr<void> owner);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* data_;
  size_t bytes_;
  std::shared_ptr<void> owner_;
};

// At least `bytes` that belong to the calling thread until it next asks.
std::byte* thread_scratch(size_t bytes);

}  // namespace zoo
