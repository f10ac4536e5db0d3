// The checksums and bounds of a package's files.
#pragma once

#include <cstring>
#include <string_view>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {
namespace sha256_detail {

constexpr size_t kChunkSize = 64;

constexpr uint32_t kRoundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

inline uint32_t rotate(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

inline void compress(uint32_t (&state)[8], const char* block) {
  uint32_t w[64];
  std::memcpy(w, block, kChunkSize);
  for (int i = 0; i < 16; ++i) w[i] = __builtin_bswap32(w[i]);
  for (int i = 16; i < 64; ++i) {
    const uint32_t s0 = rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3;
    const uint32_t s1 = rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10;
    w[i] = w[i - 16] + s0 + w[i - 7] + s1;
  }
  uint32_t v[8];
  std::memcpy(v, state, sizeof v);
  for (int i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = v;
    const uint32_t t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                        kRoundConstants[i] + w[i];
    const uint32_t t2 =
        (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    const uint32_t next[8] = {t1 + t2, a, b, c, d + t1, e, f, g};
    std::memcpy(v, next, sizeof v);
  }
  for (int i = 0; i < 8; ++i) state[i] += v[i];
}

}  // namespace sha256_detail

// Weights have a checksum for each block of this size, so that threads can share the work.
constexpr size_t kBlockSize = size_t{1} << 20;

inline std::string hex(std::string_view bytes) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

// Reports whether size bytes from offset lie inside total bytes, without overflowing.
inline bool within(uint64_t offset, uint64_t size, uint64_t total) {
  return size <= total && offset <= total - size;
}

// Returns the digest of FIPS 180-4, in hexadecimal.
inline std::string sha256(std::string_view data) {
  using namespace sha256_detail;
  uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                       0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  const size_t whole = data.size() / kChunkSize * kChunkSize;
  for (size_t i = 0; i < whole; i += kChunkSize) compress(state, &data[i]);

  const uint64_t bit_count = __builtin_bswap64(8 * data.size());
  std::string tail = std::string(data.substr(whole)) + '\x80';
  tail.append(-(tail.size() + sizeof bit_count) % kChunkSize, '\0');
  tail.append(reinterpret_cast<const char*>(&bit_count), sizeof bit_count);
  for (size_t i = 0; i < tail.size(); i += kChunkSize) compress(state, &tail[i]);

  std::string digest;
  for (const uint32_t word : state) digest += format("%08x", word);
  return digest;
}

// Every processor that hosts a supported GPU has instructions for CRC-32C.
inline uint32_t crc32c(std::string_view data) {
  uint64_t crc = 0xffffffff;
  const char* next = data.data();
  const char* const end = next + data.size();
  for (uint64_t word; end - next >= 8; next += 8) {
    std::memcpy(&word, next, sizeof word);
#ifdef __aarch64__
    asm(".arch_extension crc; crc32cx %w0, %w0, %1" : "+r"(crc) : "r"(word));
#else
    asm("crc32q %1, %0" : "+r"(crc) : "r"(word));
#endif
  }
  for (; next != end; ++next) {
    constexpr uint32_t kPolynomial = 0x82f63b78;
    crc ^= static_cast<unsigned char>(*next);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * kPolynomial;
  }
  return static_cast<uint32_t>(~crc);
}

}  // namespace AOTPACK_NAMESPACE
