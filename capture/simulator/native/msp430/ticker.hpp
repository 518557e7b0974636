// Clocks, in terms of the core's. MCLK and SMCLK are taken to have the board's clock as their source, and
// ACLK a watch crystal. Their dividers count.
#pragma once

#include "core/machine.hpp"

namespace leaklab::msp430 {

// Periods are in parts of a core cycle, since MCLK may be divided by up to 32. Zero is a clock that is off.
constexpr uint64_t parts_of_a_cycle = 32;

struct Clocks {
    static constexpr uint64_t cycles_of_crystal = 225; // 7,372,800 Hz over 32,768 Hz
    static constexpr uint64_t cycles_of_vlo = 768;     // about 9.6 kHz

    uint64_t smclk, aclk, vlo;
};

// Turns the passing of cycles into ticks of a clock, so that a counter need only move when it is looked at.
class Ticker {
public:
    uint64_t advance(uint64_t now) {
        if (now <= at) // after a fault, the core is back at the start of its instruction
            return 0;
        const uint64_t elapsed = now - std::exchange(at, now);
        if (!period)
            return 0;
        const uint64_t parts = phase + elapsed * parts_of_a_cycle;
        phase = parts % period;
        return parts / period;
    }

    // The first cycle by which so many more ticks have come.
    uint64_t cycle_of(uint64_t ticks) const {
        return period ? at + (ticks * period - phase + parts_of_a_cycle - 1) / parts_of_a_cycle : never;
    }

    void set_period(uint64_t parts) {
        if (parts && phase >= parts)
            phase %= parts;
        period = parts;
    }

    void clear() { phase = 0; }

private:
    uint64_t period = 0, phase = 0, at = 0;
};

} // namespace leaklab::msp430
