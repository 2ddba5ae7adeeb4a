#include "core/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <set>

namespace zoo {
namespace {

#ifdef ZOO_SANITIZE
constexpr bool kExactBlocks = true;  // AddressSanitizer guards only the ends of what `new` gives.
#else
constexpr bool kExactBlocks = false;
#endif
constexpr size_t kLargeBlock = kExactBlocks ? SIZE_MAX : 128 << 10;
constexpr size_t kMostSlack = 96 << 20;
constexpr size_t kMostCached = size_t{1} << 30;
constexpr std::align_val_t kCacheLine{64};
constexpr size_t kHugePage = 2 << 20;

void ask_for_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
}

// Keeps freed large blocks, since faulting fresh pages in costs more than most ops do. It gives
// them up before it would let the process grow more than a quarter past its peak of live bytes.
// An eager model goes through many sizes, so each that is missed later earns it a little slack.
class BlockCache {
 public:
  void* take(size_t bytes) {
    bytes = size_class(bytes);
    std::lock_guard lock(mutex_);
    void* block;
    if (auto found = free_.find(bytes); found != free_.end()) {
      block = found->second;
      cached_ -= bytes;
      free_.erase(found);
    } else {
      const bool is_modest = bytes <= kMostSlack / 4;  // A plan's arena gets no slack.
      if (is_modest && given_up_.erase(bytes)) slack_ = std::min(slack_ + bytes, kMostSlack);
      const size_t needed = live_ + bytes, allowed = peak_ + peak_ / 4 + (is_modest ? slack_ : 0);
      shrink_to(allowed > needed ? allowed - needed : 0);
      block = map(bytes);
    }
    live_ += bytes;
    peak_ = std::max(peak_, live_);
    return block;
  }

  void give(void* block, size_t bytes) {
    bytes = size_class(bytes);
    std::lock_guard lock(mutex_);
    free_.emplace(bytes, block);
    live_ -= bytes;
    cached_ += bytes;
    shrink_to(kMostCached);
  }

 private:
  static size_t size_class(size_t bytes) {
    const size_t step = std::min<size_t>(std::bit_floor(bytes) / 8, kHugePage);
    return (bytes + step - 1) / step * step;
  }

  static void* map(size_t bytes) {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    ask_for_huge_pages(block, bytes);
    return block;
  }

  void shrink_to(size_t limit) {
    while (cached_ > limit) {
      const auto largest = std::prev(free_.end());
      munmap(largest->second, largest->first);
      cached_ -= largest->first;
      given_up_.insert(largest->first);
      free_.erase(largest);
    }
  }

  std::mutex mutex_;
  std::multimap<size_t, void*> free_;
  std::set<size_t> given_up_;
  size_t live_ = 0, cached_ = 0, peak_ = 0, slack_ = 0;
};

// Never destroyed: tensors may outlive static destructors.
BlockCache& cache() {
  static auto* instance = new BlockCache;
  return *instance;
}

}  // namespace

Storage::Storage(size_t bytes) : bytes_(bytes) {
  data_ = static_cast<std::byte*>(bytes < kLargeBlock ? operator new(bytes, kCacheLine)
                                                      : cache().take(bytes));
}

Storage::Storage(void* data, size_t bytes, std::shared_ptr<void> owner)
    : data_(static_cast<std::byte*>(data)), bytes_(bytes), owner_(std::move(owner)) {}

Storage::~Storage() {
  if (owner_) return;
  if (bytes_ < kLargeBlock) {
    operator delete(data_, kCacheLine);
  } else {
    cache().give(data_, bytes_);
  }
}

std::byte* thread_scratch(size_t bytes) {
  // Not a Storage: a thread in a kernel must not hold the cache's lock while another forks.
  struct Release {
    void operator()(void* block) const { std::free(block); }
  };
  thread_local std::unique_ptr<void, Release> block;
  thread_local size_t size = 0;
  if (bytes > size || (kExactBlocks && bytes != size)) {
    // In huge pages, wide Winograd layers run 3 to 11% faster.
    const bool is_huge = !kExactBlocks && bytes > kHugePage / 2;
    const size_t rounded = is_huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : bytes;
    size = 0;
    block.reset();
    void* start = nullptr;
    if (posix_memalign(&start, is_huge ? kHugePage : size_t(kCacheLine), rounded)) {
      throw std::bad_alloc();
    }
    if (is_huge) ask_for_huge_pages(start, rounded);
    block.reset(start);
    size = rounded;
  }
  return static_cast<std::byte*>(block.get());
}

}  // namespace zoo
