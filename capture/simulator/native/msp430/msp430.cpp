#include "msp430/msp430.hpp"

#include <algorithm>

namespace leaklab::msp430 {
namespace {

void check_aligned(uint32_t address, bool byte) {
    if (!byte && address & 1)
        fail("a word access at the odd address 0x%04x", address);
}

} // namespace

Msp430::Msp430(const Setup &setup)
    : Machine(setup), core(setup.core == "cpu"    ? Core::classic
                           : setup.core == "cpux" ? Core::cpux
                                                  : Core::cpuxv2),
      register_mask(core == Core::classic ? 0xFFFF : 0xFFFFF), family(std::make_shared<Family>(setup)),
      watchdog(family->newer) {
    multiplier_start = family->multiplier.start;
    std::fill(memory.begin() + family->information.start, memory.begin() + family->information.stop, 0xFF);
    std::fill(memory.begin() + setup.flash.start, memory.end(), 0xFF);
    std::fill(memory.begin() + ram.start, memory.begin() + ram.stop, 0);
    for (const auto &[start, bytes] : setup.segments) {
        const uint64_t end = start + bytes.size();
        const bool informs = family->information.contains(start) && end <= family->information.stop;
        if (!informs && (start < setup.flash.start || end > memory_size))
            fail("the image has bytes at 0x%x, outside the chip's program memory below 64 KB", start);
        if (start < ram.stop && end > ram.start)
            fail("the image has bytes at 0x%x, inside the enlarged RAM; link it for that much RAM", start);
        std::copy(bytes.begin(), bytes.end(), memory.begin() + start);
    }
    program = unmarked = std::make_shared<Program>(setup, *family, core, memory.data());
    reset_peripherals();
    pc = word_at(reset_vector) & ~1u;
}

void Msp430::poke(uint32_t address, uint8_t value) {
    if (address >= memory_size || program->regions[address / 2] != Region::writable)
        fail("0x%04x is not in RAM", address);
    memory[address] = value;
}

void Msp430::poke_in(Space space, uint32_t address, uint8_t value) {
    if (space != Space::flash)
        return Machine::poke_in(space, address, value);
    if (!family->flash.contains(address) && !family->information.contains(address))
        fail("0x%04x is not in program memory", address);
    memory[address] = value;
}

std::vector<uint32_t> Msp430::registers() const {
    std::vector<uint32_t> values(r.begin(), r.end());
    values[PC] = pc;
    return values;
}

void Msp430::set_registers(const std::vector<uint32_t> &values) {
    for (size_t n = ZERO + 1; n < std::min(values.size(), r.size()); ++n)
        r[n] = values[n] & register_mask;
}

void Msp430::push_return_to_host() {
    watchdog.forbid_reset(); // start-up may have been cut short before it stopped the watchdog
    catch_up(cycles);
    r[SR] &= ~low_power_bits;
    rest_noted = false;
    retime();
    grow_stack(r[SP] -= 2);
    poke(r[SP], host_address);
    poke(r[SP] + 1, 0);
}

void Msp430::leave() {
    pc = (peek(r[SP]) & ~1u) | peek(r[SP] + 1) << 8;
    r[SP] += 2;
}

void Msp430::mark_breakpoints() {
    auto marked = std::make_shared<Program>(*unmarked);
    for (const uint32_t address : breakpoints()) {
        if (address % 2 || address >= memory_size || marked->ops[address / 2].kind == Kind::outside)
            fail("there is no instruction at 0x%x to stop at", address);
        Op &op = marked->ops[address / 2];
        op.covered = std::exchange(op.kind, Kind::breakpoint);
    }
    program = marked;
}

uint32_t Msp430::read_other(uint32_t address, bool byte, uint64_t now) {
    check_aligned(address, byte);
    if (family->multiplier.contains(address))
        return uint8_t(multiplier.read((address & ~1u) - multiplier_start, now) >> 8 * (address & 1));
    return read_peripheral(address, byte, now);
}

void Msp430::write_other(uint32_t address, uint32_t value, bool byte, uint64_t now) {
    check_aligned(address, byte);
    if (address < memory_size && program->regions[address / 2] == Region::read_only)
        fail("a write to 0x%04x, which holds code or constants", address);
    write_peripheral(address, value, byte, now);
}

} // namespace leaklab::msp430
