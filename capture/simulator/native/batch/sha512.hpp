// SHA-512 (FIPS 180-4) of several messages of one length, side by side so that it is vectorised.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/inline.hpp"

namespace leaklab::sha512 {

constexpr size_t block_bytes = 128, digest_bytes = 64;

// The fractions of the square roots of the first 8 primes, and of the cube roots of the first 80.
constexpr uint64_t initial[8] = {0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B,
                                 0xA54FF53A5F1D36F1, 0x510E527FADE682D1, 0x9B05688C2B3E6C1F,
                                 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179};
constexpr uint64_t constants[80] = {
    0x428A2F98D728AE22, 0x7137449123EF65CD, 0xB5C0FBCFEC4D3B2F, 0xE9B5DBA58189DBBC, 0x3956C25BF348B538,
    0x59F111F1B605D019, 0x923F82A4AF194F9B, 0xAB1C5ED5DA6D8118, 0xD807AA98A3030242, 0x12835B0145706FBE,
    0x243185BE4EE4B28C, 0x550C7DC3D5FFB4E2, 0x72BE5D74F27B896F, 0x80DEB1FE3B1696B1, 0x9BDC06A725C71235,
    0xC19BF174CF692694, 0xE49B69C19EF14AD2, 0xEFBE4786384F25E3, 0x0FC19DC68B8CD5B5, 0x240CA1CC77AC9C65,
    0x2DE92C6F592B0275, 0x4A7484AA6EA6E483, 0x5CB0A9DCBD41FBD4, 0x76F988DA831153B5, 0x983E5152EE66DFAB,
    0xA831C66D2DB43210, 0xB00327C898FB213F, 0xBF597FC7BEEF0EE4, 0xC6E00BF33DA88FC2, 0xD5A79147930AA725,
    0x06CA6351E003826F, 0x142929670A0E6E70, 0x27B70A8546D22FFC, 0x2E1B21385C26C926, 0x4D2C6DFC5AC42AED,
    0x53380D139D95B3DF, 0x650A73548BAF63DE, 0x766A0ABB3C77B2A8, 0x81C2C92E47EDAEE6, 0x92722C851482353B,
    0xA2BFE8A14CF10364, 0xA81A664BBC423001, 0xC24B8B70D0F89791, 0xC76C51A30654BE30, 0xD192E819D6EF5218,
    0xD69906245565A910, 0xF40E35855771202A, 0x106AA07032BBD1B8, 0x19A4C116B8D2D0C8, 0x1E376C085141AB53,
    0x2748774CDF8EEB99, 0x34B0BCB5E19B48A8, 0x391C0CB3C5C95A63, 0x4ED8AA4AE3418ACB, 0x5B9CCA4F7763E373,
    0x682E6FF3D6B2B8A3, 0x748F82EE5DEFB2FC, 0x78A5636F43172F60, 0x84C87814A1F0AB72, 0x8CC702081A6439EC,
    0x90BEFFFA23631E28, 0xA4506CEBDE82BDE9, 0xBEF9A3F7B2C67915, 0xC67178F2E372532B, 0xCA273ECEEA26619C,
    0xD186B8C721C0C207, 0xEADA7DD6CDE0EB1E, 0xF57D4F7FEE6ED178, 0x06F067AA72176FBA, 0x0A637DC5A2C898A6,
    0x113F9804BEF90DAE, 0x1B710B35131C471B, 0x28DB77F523047D84, 0x32CAAB7B40C72493, 0x3C9EBE0A15C9BEBC,
    0x431D67C49C100D4C, 0x4CC5D4BECB3E42B6, 0x597F299CFC657E2A, 0x5FCB6FAB3AD6FAEC, 0x6C44198C4A475817};

constexpr size_t padded_size(size_t size) {
    return (size + 17 + block_bytes - 1) / block_bytes * block_bytes;
}

// Pads a message of `size` bytes in place, up to `padded_size(size)`.
inline void pad(uint8_t *message, size_t size) {
    const size_t end = padded_size(size);
    std::memset(message + size, 0, end - size);
    message[size] = 0x80;
    for (int n = 0; n < 8; ++n)
        message[end - 1 - n] = uint8_t(uint64_t(size) * 8 >> 8 * n);
}

LEAKLAB_INLINE uint64_t rotate(uint64_t x, int by) {
    return x >> by | x << (64 - by);
}

// The padded messages, of `size` bytes each, follow one another.
template <int lanes>
LEAKLAB_INLINE void hash(uint64_t (&digest)[8][lanes], const uint8_t *messages, size_t size) {
    for (int word = 0; word < 8; ++word)
        for (int n = 0; n < lanes; ++n)
            digest[word][n] = initial[word];
    for (size_t block = 0; block < size; block += block_bytes) {
        alignas(64) uint64_t w[80][lanes];
        for (int n = 0; n < lanes; ++n)
            for (int t = 0; t < 16; ++t) {
                const uint8_t *b = messages + n * size + block + 8 * t;
                w[t][n] = uint64_t(b[0]) << 56 | uint64_t(b[1]) << 48 | uint64_t(b[2]) << 40 |
                          uint64_t(b[3]) << 32 | uint64_t(b[4]) << 24 | uint64_t(b[5]) << 16 |
                          uint64_t(b[6]) << 8 | b[7];
            }
        for (int t = 16; t < 80; ++t)
#pragma GCC unroll 1 // left as a loop, it is vectorised
            for (int n = 0; n < lanes; ++n) {
                const uint64_t x = w[t - 15][n], y = w[t - 2][n];
                w[t][n] = w[t - 16][n] + (rotate(x, 1) ^ rotate(x, 8) ^ x >> 7) + w[t - 7][n] +
                          (rotate(y, 19) ^ rotate(y, 61) ^ y >> 6);
            }

        // The standard's b, c and d are the three values of a before, and f, g and h those of e.
        alignas(64) uint64_t a[84][lanes], e[84][lanes];
        for (int back = 0; back < 4; ++back) {
            std::memcpy(a[3 - back], digest[back], sizeof a[0]);
            std::memcpy(e[3 - back], digest[4 + back], sizeof e[0]);
        }
        for (int t = 0; t < 80; ++t)
#pragma GCC unroll 1
            for (int n = 0; n < lanes; ++n) {
                const uint64_t x = a[t + 3][n], y = e[t + 3][n];
                const uint64_t choice = (y & e[t + 2][n]) | (~y & e[t + 1][n]);
                const uint64_t majority = (x & a[t + 2][n]) | ((x | a[t + 2][n]) & a[t + 1][n]);
                const uint64_t sum = e[t][n] + (rotate(y, 14) ^ rotate(y, 18) ^ rotate(y, 41)) + choice +
                                     constants[t] + w[t][n];
                e[t + 4][n] = a[t][n] + sum;
                a[t + 4][n] = sum + (rotate(x, 28) ^ rotate(x, 34) ^ rotate(x, 39)) + majority;
            }
        for (int back = 0; back < 4; ++back)
            for (int n = 0; n < lanes; ++n) {
                digest[back][n] += a[83 - back][n];
                digest[4 + back][n] += e[83 - back][n];
            }
    }
}

} // namespace leaklab::sha512
