// The passing of time in the peripherals, and the interrupts that they request.
#include <algorithm>

#include "msp430/msp430.hpp"

namespace leaklab::msp430 {

void Msp430::catch_up(uint64_t now) {
    for (size_t n = 0; n < family->timers.size(); ++n)
        timers[n].advance(now);
    if (watchdog.advance(now))
        memory[family->watchdog.flag.address] |= family->watchdog.flag.mask;
}

void Msp430::retime() {
    mode = r[SR] & mode_bits;
    const uint32_t dividers = word_at(family->dividers); // BCSCTL1 and BCSCTL2, UCSCTL5, or CSCTL3
    const bool newer = family->newer;
    const auto shift = [&](int old_at, int new_at) {
        return newer ? std::min(dividers >> new_at & 7, 5u) : dividers >> old_at & 3;
    };
    const uint64_t source = parts_of_a_cycle >> shift(12, 0);
    Clocks clocks{source << shift(9, 4), source * Clocks::cycles_of_crystal << shift(4, 8),
                  source * Clocks::cycles_of_vlo};
    if (!newer) { // a newer chip keeps a clock running for as long as a peripheral asks for it
        clocks.smclk = mode & SCG1 ? 0 : clocks.smclk;
        clocks.aclk = mode & OSCOFF ? 0 : clocks.aclk;
    }
    for (size_t n = 0; n < family->timers.size(); ++n)
        timers[n].retime(clocks);
    watchdog.retime(clocks);
}

uint64_t Msp430::next_timer_interrupt() const {
    uint64_t next = watchdog.is_timer() && is_set(family->watchdog.enable) ? watchdog.next_event() : never;
    for (size_t n = 0; n < family->timers.size(); ++n)
        next = std::min(next, timers[n].next_event());
    return next;
}

uint32_t Msp430::requested_vector() const {
    uint32_t vector = 0;
    for (size_t n = 0; n < family->timers.size(); ++n)
        vector = std::max(vector, timers[n].request());
    if (watchdog.is_timer() && is_set(family->watchdog.enable) && is_set(family->watchdog.flag))
        vector = std::max(vector, family->watchdog.vector);
    if (next_byte_interrupt() <= cycles)
        vector = std::max(vector, family->uart.rx_vector);
    if (requests_to_send())
        vector = std::max(vector, family->uart.tx_vector);
    return vector;
}

// A flag that has a vector to itself is cleared on the way to the handler.
uint32_t Msp430::accept(uint32_t vector) {
    const uint32_t handler = word_at(vector) & ~1u;
    if (program->ops[handler / 2].kind == Kind::outside || handler >= reset_vector || handler <= host_address)
        fail("an interrupt has come whose vector, at 0x%04x, has no handler", vector);
    for (size_t n = 0; n < family->timers.size(); ++n)
        timers[n].acknowledge(vector);
    if (vector == family->watchdog.vector)
        memory[family->watchdog.flag.address] &= ~family->watchdog.flag.mask;
    if (vector == family->uart.tx_vector && family->uart.kind == Serial::usart)
        ready_to_send = false;
    return handler;
}

} // namespace leaklab::msp430
