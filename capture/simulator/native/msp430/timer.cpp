#include "msp430/timer.hpp"

#include <algorithm>

namespace leaklab::msp430 {
namespace {

// Offsets from TACTL.
constexpr uint32_t TACCTL0 = 2, TAR = 0x10, TACCR0 = 0x12;

constexpr uint16_t TAIFG = 1, TAIE = 2, TACLR = 4;
constexpr uint16_t CCIFG = 1, COV = 2, CCI = 8, CCIE = 0x10, CAP = 0x100, SCCI = 0x400;
constexpr uint16_t CCIS_FIXED = 0x2000, CCIS_VCC = 0x3000, CM_RISING = 0x4000, CM_FALLING = 0x8000;
constexpr int ACLK = 1, SMCLK = 2;

bool requests(uint16_t channel) {
    return channel & CCIE && channel & CCIFG;
}

} // namespace

bool Timer::owns(uint32_t address) const {
    const uint32_t offset = address - layout.control, bytes = 2 * layout.channels;
    return offset < TACCTL0 + bytes || offset - TAR < 2 + bytes || address == layout.iv ||
           (layout.expansion && address == layout.expansion);
}

uint32_t Timer::peek(uint32_t address) const {
    const uint32_t offset = address - layout.control;
    if (address == layout.iv)
        return interrupt_number();
    if (address == layout.expansion)
        return expansion;
    if (offset >= TAR)
        return offset == TAR ? count : compare[(offset - TACCR0) / 2];
    return offset ? channel[(offset - TACCTL0) / 2] : control;
}

uint32_t Timer::read(uint32_t address) {
    const uint32_t value = peek(address), offset = address - layout.control;
    if (address == layout.iv && value / 2 >= layout.channels)
        control &= ~TAIFG;
    else if (address == layout.iv && value)
        channel[value / 2] &= ~CCIFG;
    else if (offset - TACCR0 < 2 * layout.channels)
        unread &= ~(1 << (offset - TACCR0) / 2);
    return value;
}

bool Timer::write(uint32_t address, uint32_t value) {
    const uint32_t offset = address - layout.control;
    if (address == layout.iv) {
        read(address);
    } else if (address == layout.expansion) {
        expansion = value & 7;
    } else if (offset >= TAR) {
        (offset == TAR ? count : compare[(offset - TACCR0) / 2]) = uint16_t(value);
    } else if (offset) {
        return write_channel((offset - TACCTL0) / 2, value);
    } else {
        control = uint16_t(value & ~TACLR);
        if (value & TACLR) {
            count = 0;
            down = false;
            ticker.clear();
        }
        const int source = control >> 8 & 3;
        return mode() == stopped || source == ACLK || source == SMCLK;
    }
    return true;
}

// Software captures by switching a channel's input between ground and the supply.
bool Timer::write_channel(size_t n, uint32_t value) {
    const bool was_high = channel[n] & CCI, high = (value & CCIS_VCC) == CCIS_VCC;
    channel[n] = uint16_t((value & ~(CCI | SCCI)) | (high ? CCI : 0));
    if (value & CAP && high != was_high && value & (high ? CM_RISING : CM_FALLING)) {
        compare[n] = count;
        channel[n] |= unread >> n & 1 ? CCIFG | COV : CCIFG;
        unread |= 1 << n;
    }
    return !(value & CAP) || !(value & (CM_RISING | CM_FALLING)) || value & CCIS_FIXED;
}

void Timer::retime(const Clocks &clocks) {
    const int source = control >> 8 & 3;
    const uint64_t input = source == ACLK ? clocks.aclk : source == SMCLK ? clocks.smclk : 0;
    ticker.set_period(counts() ? input * (expansion + 1) << (control >> 6 & 3) : 0);
}

uint32_t Timer::ticks_to_next_flag() const {
    const bool falling = falls();
    if (!falling && count >= top())
        return 1;
    uint32_t ticks = falling ? count : top() - count;
    for (size_t n = 0; n < layout.channels; ++n)
        if (falling ? compare[n] < count : compare[n] > count)
            ticks = std::min<uint32_t>(ticks, falling ? count - compare[n] : compare[n] - count);
    return ticks;
}

void Timer::raise_flags() {
    if (!count)
        control |= TAIFG;
    for (size_t n = 0; n < layout.channels; ++n)
        if (compare[n] == count && !(channel[n] & CAP))
            channel[n] |= CCIFG;
}

void Timer::advance(uint64_t now) {
    for (uint64_t ticks = ticker.advance(now); ticks;) {
        const uint32_t distance = ticks_to_next_flag(), step = uint32_t(std::min<uint64_t>(ticks, distance));
        down = falls();
        count = uint16_t(down ? count - step : count >= top() ? 0 : count + step);
        ticks -= step;
        if (step == distance)
            raise_flags();
        if (!count) { // one whole period raises every flag that any number of them would
            const uint64_t period = mode() == up_down ? 2 * top() : top() + 1;
            ticks = ticks > period ? period + ticks % period : ticks;
            down = false;
        }
    }
}

uint64_t Timer::next_event() const {
    if (!counts())
        return never;
    const bool enabled =
        std::any_of(channel.begin(), channel.end(), [](uint16_t each) { return each & CCIE; });
    return enabled || control & TAIE ? ticker.cycle_of(ticks_to_next_flag()) : never;
}

uint32_t Timer::interrupt_number() const {
    for (uint32_t n = 1; n < layout.channels; ++n)
        if (requests(channel[n]))
            return 2 * n;
    if (control & TAIE && control & TAIFG)
        return layout.expansion ? 0x0E : 0x0A; // the newer timers have room for more channels
    return 0;
}

uint32_t Timer::request() const {
    if (requests(channel[0]))
        return layout.vector;
    return interrupt_number() ? layout.vector - 2 : 0;
}

void Timer::acknowledge(uint32_t vector) {
    if (vector == layout.vector)
        channel[0] &= ~CCIFG;
}

} // namespace leaklab::msp430
