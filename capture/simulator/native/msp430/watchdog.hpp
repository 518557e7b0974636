// The watchdog, which is also an interval timer.
#pragma once

#include "msp430/ticker.hpp"

namespace leaklab::msp430 {

class Watchdog {
public:
    explicit Watchdog(bool newer) : newer(newer), control(newer ? 4 : 0) {} // both mean 32,768 ticks

    uint32_t read() const { return 0x6900 | control; }

    void write(uint32_t value) {
        if (value >> 8 != WDTPW)
            fail("a write to the watchdog without its password, which resets the chip");
        control = uint8_t(value & ~WDTCNTCL);
        if (value & WDTCNTCL)
            count = 0;
    }

    void retime(const Clocks &clocks) {
        const int source = newer ? control >> 5 & 3 : control >> 2 & 1;
        ticker.set_period(control & WDTHOLD ? 0
                          : source == 0     ? clocks.smclk
                          : source == 1     ? clocks.aclk
                                            : clocks.vlo);
    }

    // True if an interval has ended.
    bool advance(uint64_t now) {
        const uint64_t ticks = ticker.advance(now);
        const bool ended = ticks >= ticks_left();
        count += ticks;
        if (ended && !is_timer())
            fail("the watchdog has reset the chip; stop it at start-up");
        return ended;
    }

    uint64_t next_event() const { return ticker.cycle_of(ticks_left()); }
    bool is_timer() const { return control & WDTTMSEL; }

    void forbid_reset() {
        if (!is_timer()) {
            control |= WDTHOLD;
            ticker.set_period(0);
        }
    }

private:
    static constexpr uint32_t WDTPW = 0x5A, WDTHOLD = 0x80, WDTTMSEL = 0x10, WDTCNTCL = 0x08;

    uint64_t ticks_left() const {
        constexpr int bits[] = {31, 27, 23, 19, 15, 13, 9, 6}; // older chips have the last four
        const uint64_t interval = uint64_t(1) << bits[newer ? control & 7 : 4 + (control & 3)];
        return interval - (count & (interval - 1));
    }

    bool newer;
    uint8_t control;
    uint64_t count = 0;
    Ticker ticker;
};

} // namespace leaklab::msp430
