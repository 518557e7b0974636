// The EEPROM: behind an ATmega's four registers, and behind the XMEGA's NVM controller.
// A write takes effect at once, and the EEPROM is then busy for as long as the real one.
#include "avr/avr.hpp"

namespace leaklab::avr {
namespace {

constexpr uint32_t EEDR = 1, EEARL = 2, EEARH = 3; // from EECR
constexpr uint8_t EERE = 1, EEPE = 2, EEMPE = 4, EERIE = 8, ERASE_ONLY = 0x10, WRITE_ONLY = 0x20;
constexpr int armed_cycles = 4, read_stall = 4, write_stall = 2;

constexpr uint32_t ADDR0 = 0, ADDR1 = 1, DATA0 = 4, CMD = 10, CTRLA = 11, CTRLB = 12, INTCTRL = 13,
                   STATUS = 15;
constexpr uint8_t CMDEX = 1, EEMAPEN = 8, EELOAD = 2, NVMBUSY = 0x80;
enum Command : uint8_t {
    no_operation = 0x00,
    read_byte = 0x06,
    erase_all = 0x30,
    erase_page = 0x32,
    load_buffer = 0x33,
    write_page = 0x34,
    erase_and_write_page = 0x35,
    erase_buffer = 0x36,
};

} // namespace

void Avr::set_eeprom(uint32_t address, uint8_t value) {
    if ((*eeprom)[address] == value)
        return;
    if (eeprom.use_count() > 1)
        eeprom = std::make_shared<std::vector<uint8_t>>(*eeprom);
    (*eeprom)[address] = value;
}

uint8_t Avr::read_eeprom_control() {
    saw_time_pass |= eeprom_is_busy();
    return memory[wiring->eeprom.control] | (eeprom_is_busy() ? EEPE : 0) |
           (cycles < eeprom_armed_until ? EEMPE : 0);
}

void Avr::write_eeprom_control(uint8_t value) {
    const Wiring::Eeprom &wired = wiring->eeprom;
    const uint8_t modes = wired.split_cycles ? ERASE_ONLY | WRITE_ONLY : 0;
    uint8_t &control = memory[wired.control], &data = memory[wired.control + EEDR];
    control = uint8_t((value & EERIE) | ((eeprom_is_busy() ? control : value) & modes));
    attend_soon();
    const bool armed = cycles < eeprom_armed_until;
    if (value & EEMPE && !armed)
        eeprom_armed_until = cycles + 1 + armed_cycles;
    if (eeprom_is_busy() || eeprom->empty())
        return;
    const uint32_t address =
        uint32_t((memory[wired.control + EEARH] << 8 | memory[wired.control + EEARL]) % eeprom->size());
    if (value & EEPE && armed) {
        set_eeprom(address, control & ERASE_ONLY   ? 0xFF
                            : control & WRITE_ONLY ? data & (*eeprom)[address]
                                                   : data);
        eeprom_ready_at = cycles + (control & modes ? wired.split_cycles : wired.write_cycles);
        eeprom_armed_until = 0;
        saw_time_pass = true;
        stall = write_stall;
    } else if (value & EERE) {
        data = (*eeprom)[address];
        stall = read_stall;
    }
}

uint8_t Avr::read_nvm(uint32_t address) {
    const Wiring::Eeprom &wired = wiring->eeprom;
    if (address >= wired.mapped)
        return memory[wired.control + CTRLB] & EEMAPEN ? (*eeprom)[address - wired.mapped]
                                                       : stray_read(address);
    if (address != wired.control + STATUS)
        return memory[address];
    saw_time_pass |= eeprom_is_busy();
    return (eeprom_is_busy() ? NVMBUSY : 0) | (page_loaded ? EELOAD : 0);
}

void Avr::write_nvm(uint32_t address, uint8_t value) {
    const Wiring::Eeprom &wired = wiring->eeprom;
    const bool mapped = memory[wired.control + CTRLB] & EEMAPEN;
    if (address >= wired.mapped)
        return mapped ? load_page_buffer(address, value) : stray_write(address, value);
    const uint32_t offset = address - wired.control;
    if (offset == CTRLA) {
        if (value & CMDEX && cycles < unlocked_until && !eeprom_is_busy() && !command_nvm())
            lack("an NVM command that is not for the EEPROM", address, value);
        return attend_soon();
    }
    memory[address] = value;
    if (offset == DATA0 && memory[wired.control + CMD] == load_buffer && !mapped)
        load_page_buffer(memory[wired.control + ADDR0], value);
    if (offset == INTCTRL)
        attend_soon();
}

// A second load of one byte can only clear more bits.
void Avr::load_page_buffer(uint32_t address, uint8_t value) {
    const size_t n = address % page_buffer.size();
    page_buffer[n] = page_loaded >> n & 1 ? page_buffer[n] & value : value;
    page_loaded |= 1u << n;
}

// Erasing and writing touch only the bytes of a page that were loaded.
bool Avr::command_nvm() {
    const Wiring::Eeprom &wired = wiring->eeprom;
    const uint8_t command = memory[wired.control + CMD];
    const uint32_t size = uint32_t(eeprom->size()), page_size = uint32_t(page_buffer.size());
    if (!size)
        return false;
    const uint32_t address = (memory[wired.control + ADDR1] << 8 | memory[wired.control + ADDR0]) % size;
    const bool erases = command == erase_all || command == erase_page || command == erase_and_write_page;
    const bool writes = command == write_page || command == erase_and_write_page;
    if (erases || writes) {
        const uint32_t page = address - address % page_size;
        const Range range =
            command == erase_all ? Range{0, size} : Range{page, std::min(page + page_size, size)};
        for (uint32_t at = range.start; at < range.stop; ++at)
            if (page_loaded >> at % page_size & 1)
                set_eeprom(at,
                           (erases ? 0xFF : (*eeprom)[at]) & (writes ? page_buffer[at % page_size] : 0xFF));
        eeprom_ready_at = cycles + (erases && writes ? wired.write_cycles : wired.split_cycles);
        saw_time_pass = true;
    }
    if (writes || command == erase_buffer)
        page_loaded = 0;
    if (command == read_byte)
        memory[wired.control + DATA0] = (*eeprom)[address];
    return erases || writes || command == erase_buffer || command == read_byte || command == load_buffer ||
           command == no_operation;
}

} // namespace leaklab::avr
