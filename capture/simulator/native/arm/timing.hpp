// Cycles with no wait states. docs/cortex-m.md says how far each core is from silicon.
#pragma once

#include "arm/decode.hpp"

namespace leaklab::arm::timing {

// Of an instruction that runs, without a jump's refill and what its data add. `previous` is the one that
// fell through to it, if any.
int cycles(Variant chip, const Decoded &instruction, const Decoded *previous);

// What a jump adds: by its kind, and by the instruction that it lands on.
int refill(Variant chip, const Decoded &jump);
int landing(Variant chip, const Decoded &target);

// The whole of an instruction that ends early. Only the M3's long multiplication does.
int long_multiply(uint32_t n, uint32_t m, bool is_signed, bool accumulates);
int divide(uint32_t n, uint32_t m, bool is_signed);

// The bus splits such an access into aligned ones.
constexpr int unaligned(uint32_t address, unsigned size) {
    return address % size == 0 ? 0 : size == 4 && address % 2 ? 2 : 1;
}

// From the request to the handler's first instruction, and what a return adds to its instruction.
int exception_entry(Variant chip);
constexpr int exception_return = 10;

} // namespace leaklab::arm::timing
