#include "avr/wiring.hpp"

namespace leaklab::avr {
namespace {

Bits to_bits(uint32_t packed) {
    return {packed >> 8, uint8_t(packed)};
}

std::string numbered(const char *prefix, size_t n) {
    return prefix + std::to_string(n);
}

std::array<uint32_t, 7> divisors_of(const Peripheral &unit) {
    std::array<uint32_t, 7> divisors;
    for (size_t n = 0; n < divisors.size(); ++n)
        divisors[n] = unit[numbered("divisor", n)];
    return divisors;
}

} // namespace

Wiring::Wiring(const Setup &setup)
    : registers(setup.ram.start), trigger(setup.trigger), stock_ram_stop(setup.stock_ram_stop) {
    for (const Peripheral &unit : setup.peripherals)
        add(unit, setup);
    if (usarts.empty() || timers.size() > most_timers || sources.size() > most_sources)
        fail("the simulator has no model of an AVR with the peripherals '%s'", setup.hal.c_str());
    std::sort(sources.begin(), sources.end(),
              [](const Source &a, const Source &b) { return a.vector < b.vector; });
}

Register &Wiring::at(uint32_t address) {
    if (address >= registers.size())
        fail("the chip's register at 0x%04x does not lie below its RAM", address);
    return registers[address];
}

void Wiring::assign(uint32_t address, Role role, size_t unit, uint32_t word) {
    at(address) = {role, uint8_t(unit), uint8_t(word), at(address).lacking};
}

void Wiring::assign(Range range, Role role, size_t unit) {
    for (uint32_t address = range.start; address < range.stop; ++address)
        assign(address, role, unit);
}

// A register of the timer that is being added.
void Wiring::add_word(uint32_t address, uint32_t width, uint32_t word) {
    assign(address, Role::timer_low, timers.size(), word);
    if (width == 16)
        assign(address + 1, Role::timer_high, timers.size(), word);
}

void Wiring::add_source(uint32_t vector, Cause cause, size_t unit, Bits flag, Bits enable) {
    sources.push_back({vector, cause, uint8_t(unit), flag, enable});
    if (at(enable.address).role <= Role::plain)
        assign(enable.address, Role::control);
    if (cause == Cause::timer)
        assign(flag.address, Role::timer_flags);
}

void Wiring::add_usart(const Usart &usart, uint32_t data, uint32_t vector, std::array<Bits, 3> enables) {
    const size_t n = usarts.size();
    assign(usart.baud_low, Role::plain);
    assign(usart.baud_high, Role::plain);
    assign(usart.control, Role::control);
    assign(usart.status, Role::usart_status, n);
    assign(data, Role::usart_data, n);
    add_source(vector, Cause::received, n, {usart.status, RXC}, enables[0]);
    add_source(vector + 1, Cause::empty, n, {usart.status, UDRE}, enables[1]);
    add_source(vector + 2, Cause::sent, n, {usart.status, TXC}, enables[2]);
    usarts.push_back(usart);
}

void Wiring::add(const Peripheral &unit, const Setup &setup) {
    const std::string &kind = unit.kind;
    if (unit.name == setup.uart)
        host_usart = usarts.size();
    if (kind == "plain") {
        assign({unit["start"], unit["start"] + unit["size"]}, Role::plain);
    } else if (kind == "lacking") {
        const Bits bits = to_bits(unit["bits"]);
        lacking.push_back({unit.name, bits.mask, uint8_t(unit["unless"])});
        at(bits.address).lacking = uint8_t(lacking.size());
        at(bits.address).role = std::max(at(bits.address).role, Role::plain);
    } else if (kind == "core") {
        sleep = to_bits(unit["sleep"]);
        deep_sleep = to_bits(unit["deep_sleep"]);
        resets_stack = unit.get("resets_stack");
        assign(sleep.address, Role::plain);
    } else if (kind == "port") {
        assign(unit["input"], unit["toggles"] ? Role::toggling_pins : Role::pins, port_outs.size());
        assign(unit["direction"], Role::port);
        assign(unit["out"], Role::port);
        port_outs.push_back(unit["out"]);
    } else if (kind == "usart") {
        const uint32_t status = unit["status"], control = unit["control"];
        assign(unit["format"], Role::plain);
        add_usart({status, control, unit["baud_low"], unit["baud_high"], {status, 2}, {control, RXC}, {}},
                  unit["data"], unit["vector"], {{{control, RXC}, {control, UDRE}, {control, TXC}}});
    } else if (kind == "xmega_usart") {
        const uint32_t start = unit["start"], levels = start + 3, control = start + 4;
        assign({start, start + 8}, Role::plain);
        add_usart(
            {start + 1, control, start + 6, start + 7, {control, 4}, {levels, 0x30}, to_bits(unit["tx_pin"])},
            start, unit["vector"], {{{levels, 0x30}, {levels, 0x03}, {levels, 0x0C}}});
    } else if (kind == "eeprom") {
        eeprom = {unit["control"], 0, unit["write_cycles"], unit.get("split_cycles")};
        assign({eeprom.control, eeprom.control + 4}, Role::plain);
        assign(eeprom.control, Role::eeprom_control);
        add_source(unit["vector"], Cause::eeprom_ready, 0, {}, {eeprom.control, 8});
    } else if (kind == "nvm") {
        eeprom = {unit["start"], unit["mapped"], 2 * unit["split_cycles"], unit["split_cycles"]};
        assign({eeprom.control, eeprom.control + 16}, Role::nvm);
        assign({eeprom.mapped, eeprom.mapped + setup.eeprom_size}, Role::mapped_eeprom);
        add_source(unit["vector"], Cause::eeprom_ready, 0, {}, {eeprom.control + 13, 3});
    } else if (kind == "timer") {
        add_timer(unit);
    } else if (kind == "xmega_timer") {
        add_xmega_timer(unit);
    } else if (kind == "xmega_system") {
        add_xmega_system();
    } else {
        fail("the simulator has no model of an AVR's '%s'", kind.c_str());
    }
}

void Wiring::add_timer(const Peripheral &unit) {
    Timer timer{unit["width"], unit["select"], {}, divisors_of(unit), {}, to_bits(unit["reset"])};
    assign(timer.select, Role::timer_control, timers.size());
    assign(timer.reset.address, Role::prescaler_reset);
    for (size_t n = 0; n < timer.mode.size() && unit.find(numbered("mode", n)); ++n) {
        timer.mode[n] = to_bits(unit[numbered("mode", n)]);
        assign(timer.mode[n].address, Role::timer_control, timers.size());
    }
    add_word(unit["count"], timer.width, count_word);
    if (unit.find("period"))
        add_word(unit["period"], timer.width, Counter::period);
    for (int n = 0; n < Counter::events; ++n) {
        const std::string event = n == Counter::overflow  ? "overflow"
                                  : n == Counter::capture ? "capture"
                                                          : numbered("match", n);
        if (!unit.find(event + "_vector"))
            continue;
        if (n < Counter::channels)
            add_word(unit[numbered("compare", n)], timer.width, n);
        timer.flags[n] = to_bits(unit[event + "_flag"]);
        add_source(unit[event + "_vector"], Cause::timer, timers.size(), timer.flags[n],
                   to_bits(unit[event + "_enable"]));
    }
    timers.push_back(timer);
}

void Wiring::add_xmega_timer(const Peripheral &unit) {
    const uint32_t start = unit["start"], vector = unit["vector"], flags = start + 12;
    Timer timer{16, start, {{{start + 1, 1}, {start + 1, 2}, {start + 1, 4}}}, divisors_of(unit), {}, {}};
    assign({start, start + 5}, Role::timer_control, timers.size());
    assign({start + 8, start + 12}, Role::timer_command, timers.size());
    assign(start + 15, Role::timer_temp, timers.size());
    add_word(start + 0x20, 16, count_word);
    add_word(start + 0x26, 16, Counter::period);
    add_word(start + 0x36, 16, buffer_words + Counter::period);
    timer.flags[Counter::overflow] = {flags, 1};
    add_source(vector, Cause::timer, timers.size(), {flags, 1}, {start + 6, 3});
    for (uint32_t n = 0; n < std::min<uint32_t>(unit["compares"], Counter::channels); ++n) {
        add_word(start + 0x28 + 2 * n, 16, n);
        add_word(start + 0x38 + 2 * n, 16, buffer_words + n);
        timer.flags[n] = {flags, uint8_t(0x10 << n)};
        add_source(vector + 2 + n, Cause::timer, timers.size(), timer.flags[n],
                   {start + 7, uint8_t(3 << 2 * n)});
    }
    timers.push_back(timer);
}

void Wiring::add_xmega_system() {
    using namespace xmega_register;
    assign(virtual_ports, Role::virtual_port);
    assign(ports, Role::xmega_port);
    assign(CCP, Role::unlock);
    assign({CLK_CTRL, CLK_PSCTRL + 1}, Role::clock);
    assign(OSC_STATUS, Role::oscillator_status);
    assign(PMIC_STATUS, Role::levels_running);
    assign({PMIC_INTPRI, PMIC_CTRL + 1}, Role::control);
}

} // namespace leaklab::avr
