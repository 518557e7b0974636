#include "msp430/family.hpp"

#include <algorithm>

namespace leaklab::msp430 {
namespace {

UartLayout uart_of(const Peripheral &p, Serial kind) {
    const auto bits = [&](const char *address, const char *mask) {
        return Bits{p[address], uint8_t(p[mask])};
    };
    UartLayout uart;
    uart.kind = kind;
    uart.control = p["control"];
    uart.divisor = p["divisor"];
    uart.modulation = p["modulation"];
    uart.rx_buffer = p["rx_buffer"];
    uart.tx_buffer = p["tx_buffer"];
    uart.iv = p.get("iv");
    uart.enable = p["enable"];
    uart.flags = p["flags"];
    uart.rx_vector = p["rx_vector"];
    uart.tx_vector = p["tx_vector"];
    uart.rx_mask = uint8_t(p["rx_mask"]);
    uart.tx_mask = uint8_t(p["tx_mask"]);
    uart.clock_select = bits("clock", "clock_mask");
    uart.rx_pin = bits("pins", "rx_pin");
    uart.tx_pin = bits("pins", "tx_pin");
    return uart;
}

} // namespace

Family::Family(const Setup &setup) : flash(setup.flash), trigger(setup.trigger) {
    for (const Peripheral &p : setup.peripherals) {
        if (p.kind == "registers") {
            plain.push_back({p["start"], p["stop"]});
        } else if (p.kind == "information") {
            information = {p["start"], p["stop"]};
        } else if (p.kind == "multiplier") {
            multiplier = {p["start"], p["stop"]};
        } else if (p.kind == "system") {
            newer = p["generation"] >= 5;
            registers_stop = p["registers_stop"];
            dividers = p["dividers"];
            pins_locked = {p.get("pin_lock"), uint8_t(p.find("pin_lock") ? 1 : 0)};
        } else if (p.kind == "watchdog") {
            watchdog = {p["control"], p["vector"], {p["enable"], 1}, {p["flag"], 1}};
        } else if (p.kind == "timer_a" && timers.size() < most_timers && p["channels"] <= most_channels) {
            timers.push_back({p["control"], p.get("expansion"), p["iv"], p["channels"], p["vector"]});
        } else if (p.kind == "usart") {
            uart = uart_of(p, Serial::usart);
        } else if (p.kind == "usci") {
            uart = uart_of(p, Serial::usci);
        } else if (p.kind == "eusci") {
            uart = uart_of(p, Serial::eusci);
        } else {
            fail("the simulator has no model of an MSP430's %s", p.name.c_str());
        }
    }
}

bool Family::is_plain(uint32_t address) const {
    return std::any_of(plain.begin(), plain.end(), [&](Range range) { return range.contains(address); });
}

} // namespace leaklab::msp430
