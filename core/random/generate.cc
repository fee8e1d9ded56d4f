#include "core/random/generate.h"

#include <algorithm>
#include <bit>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace polydev::core {
namespace {

constexpr uint64_t kBlockBytes = sizeof(polydev_drawn);

#if defined(__x86_64__)
// Four blocks, a word of each in the low half of a lane. The high halves hold rubbish, which the
// multiplication ignores. The lanes have blocks 0, 2, 1 and 3, which is the order that unpacking
// needs.
struct Lanes {
  __m256i word[4];
};

[[gnu::target("avx2"), gnu::always_inline]] inline void Round(Lanes& lanes, __m256i key0,
                                                              __m256i key1) {
  const __m256i first = _mm256_mul_epu32(lanes.word[0], _mm256_set1_epi64x(0xD2511F53));
  const __m256i second = _mm256_mul_epu32(lanes.word[2], _mm256_set1_epi64x(0xCD9E8D57));
  lanes = {{_mm256_srli_epi64(second, 32) ^ (lanes.word[1] ^ key0), second,
            _mm256_srli_epi64(first, 32) ^ (lanes.word[3] ^ key1), first}};
}

// Bits or uniform floats, 8 blocks at a time. Returns how many blocks it has written.
[[gnu::target("avx2")]] uint64_t GenerateWithAvx2(const polydev_draw& draw, std::byte* values,
                                                  uint64_t blocks) {
  const __m256 shift = _mm256_set1_ps(std::bit_cast<float>(static_cast<uint32_t>(draw.shift)));
  const __m256 scale = _mm256_set1_ps(std::bit_cast<float>(static_cast<uint32_t>(draw.scale)));
  const __m256 most = _mm256_set1_ps(std::bit_cast<float>(static_cast<uint32_t>(draw.most)));
  const bool uniform = draw.kind == POLYDEV_DRAW_UNIFORM_F32;
  const uint64_t seed = draw.seed;
  __m256i numbers = _mm256_add_epi64(_mm256_set1_epi64x(static_cast<int64_t>(draw.offset)),
                                     _mm256_setr_epi64x(0, 2, 1, 3));
  auto* out = reinterpret_cast<__m256i_u*>(values);
  for (uint64_t left = blocks / 8; left != 0; --left) {
    Lanes groups[2];
#pragma GCC unroll 2
    for (Lanes& lanes : groups) {
      lanes = {{numbers, _mm256_srli_epi64(numbers, 32)}};
      numbers = _mm256_add_epi64(numbers, _mm256_set1_epi64x(4));
    }
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const __m256i key0 =
          _mm256_set1_epi32(static_cast<int32_t>(static_cast<uint32_t>(seed) + round * 0x9E3779B9));
      const __m256i key1 = _mm256_set1_epi32(
          static_cast<int32_t>(static_cast<uint32_t>(seed >> 32) + round * 0xBB67AE85));
      Round(groups[0], key0, key1);
      Round(groups[1], key0, key1);
    }
#pragma GCC unroll 2
    for (const Lanes& lanes : groups) {
      const __m256i low =
          _mm256_blend_epi32(lanes.word[0], _mm256_slli_epi64(lanes.word[1], 32), 0xaa);
      const __m256i high =
          _mm256_blend_epi32(lanes.word[2], _mm256_slli_epi64(lanes.word[3], 32), 0xaa);
      const __m256i halves[2] = {_mm256_unpacklo_epi64(low, high),
                                 _mm256_unpackhi_epi64(low, high)};
#pragma GCC unroll 2
      for (const __m256i bits : halves) {
        const __m256 unit =
            _mm256_cvtepi32_ps(_mm256_srli_epi32(bits, 8)) * _mm256_set1_ps(0x1p-24F);
        _mm256_storeu_si256(
            out++, uniform ? _mm256_castps_si256(_mm256_min_ps(shift + scale * unit, most)) : bits);
      }
    }
  }
  return blocks / 8 * 8;
}
#endif

}  // namespace

void Generate(const polydev_draw& draw, std::byte* values, uint64_t count) {
  const uint64_t bytes = count * polydev_draw_width(draw.kind);
  uint64_t block = 0;
#if defined(__x86_64__)
  if (draw.kind <= POLYDEV_DRAW_UNIFORM_F32 && __builtin_cpu_supports("avx2"))
    block = GenerateWithAvx2(draw, values, bytes / kBlockBytes);
#endif
  for (; block * kBlockBytes < bytes; ++block) {
    const polydev_drawn drawn = polydev_draw_block(draw.seed, draw.offset + block, draw.kind,
                                                   draw.shift, draw.scale, draw.most);
    std::memcpy(values + block * kBlockBytes, &drawn,
                std::min(kBlockBytes, bytes - block * kBlockBytes));
  }
}

}  // namespace polydev::core
