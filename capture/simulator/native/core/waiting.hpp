// When firmware whose timers run is taken to wait for input.
//
// It may be about to answer, after a timeout or a delay, and in general nothing can tell. So a core first
// tries to prove that nothing more will happen. Failing that, it notes each sign of waiting here, until they
// add up to enough time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace leaklab {

class Waiting {
public:
    // In cycles: two seconds at 16 MHz, which is twice the timeout of Arduino's streams.
    static constexpr uint64_t patience = 1 << 25;
    // Firmware that sends while it waits, or that spins without looking for input, gets this many times more.
    static constexpr uint64_t more_patience = 4;

    // Input has been taken, or the trigger has moved.
    void restart(uint64_t cycle) {
        since_input = 0;
        has_given_up = false;
        sent(cycle);
    }

    void sent(uint64_t cycle) {
        since_output = 0;
        last_sign = cycle;
        pause = shortest_pause;
        next_proof = cycle + pause;
    }

    // Both say whether it is time to give up.
    bool looked_for_input(uint64_t cycle) { return add(cycle, 1); }
    bool spun(uint64_t cycle) { return add(cycle, more_patience); }

    // Proofs cost time, so they are tried less and less often.
    void put_off_proof(uint64_t cycle, bool for_long = false) {
        pause = for_long ? longest_pause : std::min(2 * pause, longest_pause);
        next_proof = cycle + pause;
    }

    uint64_t next_proof = 0;
    bool has_given_up = false; // and will at each sign, until a restart

private:
    // Odd, so that the proofs do not keep falling into the handler of a timer.
    static constexpr uint64_t shortest_pause = 509, longest_pause = 262139;

    // A long gap between two signs may have been work, so it counts only in part.
    bool add(uint64_t cycle, uint64_t discount) {
        const uint64_t gap = std::min(cycle - last_sign, patience / 4) / discount;
        last_sign = cycle;
        since_output += gap;
        since_input += gap;
        has_given_up |= since_output >= patience || since_input >= more_patience * patience;
        return has_given_up;
    }

    uint64_t last_sign = 0, since_output = 0, since_input = 0, pause = shortest_pause;
};

} // namespace leaklab
