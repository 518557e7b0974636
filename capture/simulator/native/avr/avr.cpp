#include "avr/avr.hpp"

#include <algorithm>

namespace leaklab::avr {

Avr::Avr(const Setup &setup)
    : Machine(setup), xmega(setup.core == "avrxm"), io_base(xmega ? 0 : 0x20),
      program(std::make_shared<Program>(setup, xmega)), trigger(setup.trigger),
      eeprom(setup.eeprom_size, 0xFF), memory(ram.stop) {
    if (setup.hal != (xmega ? "xmega" : "atmega128"))
        fail("the simulator has no model of an AVR with the peripherals '%s'", setup.hal.c_str());
    if (xmega)
        xmega_reset();
    for (const auto &[start, bytes] : setup.eeprom)
        for (uint32_t n = 0; n < bytes.size(); ++n)
            poke_in(Space::eeprom, start + n, uint8_t(bytes[n]));
}

uint8_t Avr::peek_in(Space space, uint32_t address) const {
    if (space == Space::data)
        return peek(address);
    if (address >= (space == Space::flash ? program->flash.size() : eeprom.size()))
        fail("0x%04x is not in %s", address, space == Space::flash ? "flash" : "EEPROM");
    return space == Space::flash ? flash_byte(address) : eeprom[address];
}

void Avr::poke_in(Space space, uint32_t address, uint8_t value) {
    if (space == Space::data)
        return poke(address, value);
    peek_in(space, address); // fails outside the memory
    if (space == Space::eeprom) {
        eeprom[address] = value;
        return;
    }
    const auto flash = program->flash.begin();
    if (patch.empty())
        patch_start = address;
    if (address < patch_start) {
        patch.insert(patch.begin(), flash + address, flash + patch_start);
        patch_start = address;
    } else if (address >= patch_start + patch.size()) {
        patch.insert(patch.end(), flash + patch_start + patch.size(), flash + address + 1);
    }
    patch[address - patch_start] = value;
}

void Avr::mark_breakpoints() {
    auto marked = std::make_shared<Program>(*program);
    marked->mark(breakpoints());
    program = marked;
}

void Avr::leave() {
    uint32_t target = 0;
    for (int byte = 0; byte < (xmega ? 3 : 2); ++byte) {
        check_ram(++stack);
        target = target << 8 | memory[stack];
    }
    pc = 2 * target;
}

uint8_t Avr::stray_read(uint32_t address) {
    if (!tolerates(address, false))
        stray("a read of", address);
    return address < ram.start ? guess(address, memory[address]) : 0;
}

void Avr::stray_write(uint32_t address, uint8_t value) {
    if (address >= ram.start || !tolerates(address, true))
        stray("a write to", address);
    memory[address] = value;
}

uint8_t Avr::peek(uint32_t address) const {
    if (address >= ram.stop)
        stray("a read of", address);
    return address < io_base ? r[address] : memory[address];
}

void Avr::poke(uint32_t address, uint8_t value) {
    check_ram(address);
    memory[address] = value;
}

void Avr::check_ram(uint32_t address) const {
    if (!ram.contains(address))
        fail("0x%04x is not in RAM", address);
}

void Avr::set_registers(const std::vector<uint32_t> &values) {
    std::copy_n(values.begin(), std::min(values.size(), r.size()), r.begin());
}

void Avr::push_return_to_host() {
    for (int byte = 0; byte < (xmega ? 3 : 2); ++byte) {
        grow_stack(stack);
        poke(stack--, uint8_t(host_word >> 8 * byte));
    }
}

uint8_t Avr::read_io(uint32_t address) {
    if (address < io_base)
        return r[address];
    switch (address - io_base) {
    case SREG:
        return sreg;
    case SPL:
        return uint8_t(stack);
    case SPH:
        return uint8_t(stack >> 8);
    default:
        return xmega ? xmega_read(address) : mega_read(address);
    }
}

void Avr::write_io(uint32_t address, uint8_t value) {
    const uint32_t port = address - io_base;
    if (address < io_base)
        r[address] = value;
    else if (port == SREG)
        sreg = value;
    else if (port == SPL || port == SPH)
        write_sp(port, value);
    else if (xmega)
        xmega_write(address, value);
    else
        mega_write(address, value);
}

// Between the writes of its two halves, SP can be 255 bytes too low. So it counts only once both are written.
void Avr::write_sp(uint32_t half, uint8_t value) {
    stack = half == SPL ? (stack & 0xFF00) | value : (stack & 0xFF) | value << 8;
    const bool complete = sp_half_written == SPL + SPH - half && cycles - sp_written_at <= 8;
    sp_half_written = complete ? 0 : half;
    sp_written_at = cycles;
    if (complete)
        grow_stack(stack + 1);
}

} // namespace leaklab::avr
