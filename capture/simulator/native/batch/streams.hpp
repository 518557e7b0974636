// What Python's `random.Random(text)` gives, for many texts at once.
//
// Stored traces depend on these values, and Python takes longer to seed one generator than the simulator
// takes for a short trial. Here the seeding of many runs side by side.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace leaklab {

// `getrandbits(bits)` until the value is at most `highest`, plus `offset`. Numbers are little-endian bytes,
// and the result has as many as `offset`.
struct Draw {
    uint32_t bits;
    std::string highest, offset;
};

// A row of `out` for each index: all the draws in turn, from the generator of `prefix` and that index.
void draw_rows(uint8_t *out, const std::string &prefix, const int64_t *indices, size_t count,
               const std::vector<Draw> &draws);

} // namespace leaklab
