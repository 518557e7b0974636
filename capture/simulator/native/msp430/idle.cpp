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
    if (r[SR] & GIE && (requested_vector() || next_byte_interrupt() != never))
        return;
    const bool interrupted = (r[SR] & GIE && next_timer_interrupt() != never) ||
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
    if (!rest_noted && std::make_unique<Msp430>(*this)->repeats_itself())
        rest();
}

// Runs this fork on, without interrupts. The first round may still tidy up memory, so it is the mark for the
// rest.
bool Msp430::repeats_itself() {
    const auto state = [&] { return std::tuple(pc, r, unsteady_until, bytes_moved); };
    std::unique_ptr<decltype(memory)> before;
    try {
        step();
        const auto start = state();
        for (const uint64_t end = cycles + longest_loop; cycles < end && stop == Stop::budget;) {
            if (r[SR] & CPUOFF)
                return false;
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
