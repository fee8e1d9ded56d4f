// Writing a result that is too large for the processor's caches.
#ifndef POLYDEV_CORE_COLLECTIVE_BYPASS_CACHE_H_
#define POLYDEV_CORE_COLLECTIVE_BYPASS_CACHE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace polydev::core {

// Like memcpy, but writes straight to memory. An ordinary store first reads its cache line from
// memory, which doubles the traffic. memcpy avoids that only when one call is very large, and a
// collective copies a chunk at a time. Arm processors detect such a run of stores themselves.
inline void CopyBypassingCache(std::byte* to, const std::byte* from, size_t size) {
#ifdef __x86_64__
  constexpr size_t kCacheLine = 64;
  size_t done = std::min(size, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  std::memcpy(to, from, done);
  for (; done + kCacheLine <= size; done += kCacheLine) {
    auto* out = reinterpret_cast<__m128i*>(to + done);
    const auto* in = reinterpret_cast<const __m128i*>(from + done);
#pragma GCC unroll 4
    for (size_t i = 0; i < kCacheLine / sizeof *in; ++i)
      _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
  }
  std::memcpy(to + done, from + done, size - done);
#else
  std::memcpy(to, from, size);
#endif
}

// Orders the bytes that CopyBypassingCache has written before this thread's later stores. No atomic
// store does that, so call this before telling anyone of those bytes.
inline void FlushBypassedStores() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_BYPASS_CACHE_H_
