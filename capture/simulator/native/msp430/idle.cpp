// Whether firmware only waits for input.
//
// It does for certain if it sleeps, polls the receiver or spins, and no interrupt can come. While timers run,
// core/waiting.hpp decides.
#include <tuple>

#include "msp430/msp430.hpp"

namespace leaklab::msp430 {
namespace {

constexpr uint64_t longest_loop = 1024; // cycles, for two rounds of it

} // namespace

void Msp430::rest() {
    // A loop may look for input in a critical section.
    const bool enabled = r[SR] & GIE || (enabled_at != never && cycles - enabled_at <= Uart::tight_loop);
    if (enabled && (requested_vector() || next_byte_interrupt() != never))
        return;
    const bool interrupted = (enabled && next_timer_interrupt() != never) ||
                             (watchdog.is_timer() && watchdog.next_event() != never);
    if (interrupted || cycles < unsteady_until) {
        // Once between two events, so that the answer does not depend on where runs are cut.
        rest_noted = interrupted;
        if (is_calling() || !(triggered ? waiting.spun(cycles) : waiting.looked_for_input(cycles)))
            return;
    }
    stop = Stop::idle;
    waiting.restart(cycles);
    rest_noted = false;
}

// A loop that waits for a handler to set a variable looks like any other, until it is seen to change nothing.
void Msp430::look_for_spin() {
    waiting.put_off_proof(cycles);
    bool timed = false;
    if (rest_noted || !std::make_unique<Msp430>(*this)->repeats_itself(timed))
        return;
    if (timed)
        unsteady_until = cycles + 1;
    rest();
}

// Runs this fork on, without interrupts. The first round may still tidy up memory, so it is the mark for the
// rest.
bool Msp430::repeats_itself(bool &timed) {
    const auto state = [&] { return std::tuple(pc, r, unsteady_until, bytes_moved); };
    std::unique_ptr<decltype(memory)> before;
    try {
        step();
        const auto start = state();
        for (const uint64_t end = cycles + longest_loop; cycles < end && stop == Stop::budget;) {
            // The loop may switch a source of interrupts off and on.
            if (r[SR] & CPUOFF || requested_vector() || next_byte_interrupt() != never)
                return false;
            timed |= next_timer_interrupt() != never;
            step();
            if (state() != start)
                continue;
            if (!before)
                before = std::make_unique<decltype(memory)>(memory);
            else if (*before == memory)
                return true;
        }
    } catch (const Fault &) { // the machine itself will come to it
    }
    return false;
}

} // namespace leaklab::msp430
