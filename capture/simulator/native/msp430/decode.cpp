#include "msp430/decode.hpp"

#include <algorithm>

#include "msp430/timing.hpp"

namespace leaklab::msp430 {
namespace {

using timing::Mode;

class Decoder {
public:
    Decoder(const uint8_t *memory, uint32_t address, Core core)
        : memory(memory), address(address), core(core) {}

    Op decode() {
        op.words = 0;
        w = fetch();
        if (extended_core() && w >> 11 == 3) {
            extension = w;
            w = fetch();
            op.far = true;
        }
        op.kind = classify();
        return op;
    }

private:
    const uint8_t *memory;
    const uint32_t address;
    const Core core;
    unsigned w = 0, extension = 0;
    Op op;

    bool extended_core() const { return core != Core::classic; }
    size_t row() const { return size_t(core); }
    uint32_t next_address() const { return address + 2 * op.words; }

    unsigned fetch() {
        const uint32_t at = next_address() % memory_size;
        ++op.words;
        return memory[at] | memory[at + 1] << 8;
    }

    Kind classify() {
        if (w >= 0x4000)
            return two_operands();
        if (w >= 0x1000 && w < (extension ? 0x1280 : 0x1300))
            return one_operand();
        if (extension)
            return Kind::unknown;
        if (w >= 0x2000)
            return jump();
        if (w == 0x1300) {
            op.cycles = timing::reti[row()];
            return Kind::reti;
        }
        if (!extended_core())
            return Kind::unknown;
        if (w >= 0x1400)
            return push_or_pop_many();
        op.far = true;
        return w >= 0x1300 ? calla() : (w & 0xE0) == 0x40 ? rotate() : address_instruction();
    }

    Mode constant(uint32_t value, Mode mode = Mode::reg) {
        op.source = ZERO;
        op.source_offset = value & ((1u << op.bits) - 1);
        return mode;
    }

    // An index word, and what it is added to. `high` supplies bits 16 to 19.
    Mode index(unsigned n, unsigned high, uint8_t &base, uint32_t &offset) {
        offset = n == PC ? next_address() : 0;
        offset += fetch() | high << 16;
        base = uint8_t(n == PC || n == SR ? ZERO : n);
        return n == SR ? Mode::absolute : Mode::indexed;
    }

    Mode source(unsigned n, unsigned as, unsigned high = 0) {
        if (n == ZERO || (n == SR && as >= 2))
            return constant(n == SR ? 1u << as : as == 3 ? ~0u : as);
        if (n == PC && as == 0)
            return constant(next_address());
        if (n == PC && as == 3)
            return constant(fetch() | high << 16, Mode::immediate);
        op.source = uint8_t(n);
        if (as == 0)
            return Mode::reg;
        op.source_in_memory = true;
        op.read_at = uint8_t(op.words + (as == 1));
        if (as == 1)
            return index(n, high, op.source, op.source_offset);
        if (n == PC) {
            op.source = ZERO;
            op.source_offset = next_address();
        }
        if (as == 3)
            op.increment = op.bits == 20 ? 4 : op.bits == 16 || n == SP ? 2 : 1;
        return as == 3 ? Mode::increment : Mode::indirect;
    }

    // Reads the width, and the repetition that only a register-mode extension word has. False if reserved.
    bool width_and_repeat(bool registers_only, bool never_bytes = false) {
        const bool byte = w & 0x40, long_word = extension && !(extension & 0x40);
        op.bits = long_word ? 20 : byte ? 8 : 16;
        if (extension && registers_only) {
            op.zero_carry = extension & 0x100;
            op.repeat_by_register = extension & 0x80;
            op.repeat = uint8_t((extension & 15) + !op.repeat_by_register);
        }
        return never_bytes ? !byte : byte || !long_word;
    }

    // An extension word takes a cycle to fetch, and a 20-bit operand one more for each access to memory.
    uint8_t with_extension(int cycles, int accesses) const {
        return uint8_t(cycles + bool(extension) + (op.bits == 20 ? accesses : 0));
    }

    Kind two_operands() {
        op.operation = Operation((w >> 12) - 4);
        if (!width_and_repeat(!(w & 0xB0)))
            return Kind::unknown;
        const Mode mode = source(w >> 8 & 15, w >> 4 & 3, extension >> 7 & 15);
        op.destination = w & 15;
        op.destination_in_memory = w & 0x80;
        if (op.destination_in_memory) {
            index(op.destination, extension & 15, op.destination, op.destination_offset);
            const bool one_access = op.operation == Operation::mov || op.operation == Operation::cmp ||
                                    op.operation == Operation::bit;
            op.cycles = with_extension(timing::to_memory[mode] - (one_access && extended_core()),
                                       op.source_in_memory + 2 - one_access);
        } else if (op.destination == PC) {
            const bool quicker =
                extension && core == Core::cpux && (mode == Mode::indirect || mode == Mode::immediate);
            op.cycles = with_extension(timing::to_pc[row()][mode] - quicker, op.source_in_memory);
        } else {
            op.cycles = with_extension(timing::to_register[mode], op.source_in_memory);
        }

        if (!extension && w == 0x4030 && op.source_offset == address) // a branch to itself
            return Kind::halt;
        if (!extension && (w == 0x4130 || w == 0x4303))
            return w == 0x4130 ? Kind::ret : Kind::nop;
        if (extension || op.bits == 8 || op.source == SR ||
            (!op.destination_in_memory && op.destination <= ZERO))
            return Kind::general;
        return Kind(4 * int(op.operation) + op.source_in_memory + 2 * op.destination_in_memory);
    }

    // PUSH and CALL take a cycle more on the first MSP430X core when they index the stack.
    int stack_penalty(Mode mode) const {
        return core == Core::cpux && mode == Mode::indexed && op.source == SP;
    }

    Kind one_operand() {
        const unsigned opcode = w >> 7 & 7;
        if (!width_and_repeat(!(w & 0x30), opcode & 1))
            return Kind::unknown;
        const Mode mode = source(w & 15, w >> 4 & 3, extension & 15);
        if (opcode >= 4) {
            const timing::Table &table = opcode == 4 ? timing::push : timing::call;
            op.cycles = with_extension(table[row()][mode] + stack_penalty(mode), op.source_in_memory + 1);
            return op.repeat != 1 || op.repeat_by_register ? Kind::unknown
                   : opcode == 4                           ? Kind::push
                                                           : Kind::call;
        }
        op.operation = Operation(int(Operation::rrc) + opcode);
        op.destination = op.source;
        op.destination_in_memory = op.source_in_memory;
        op.cycles = with_extension(timing::shift[mode], 2 * op.source_in_memory);
        return op.source == ZERO && !op.source_in_memory ? Kind::unknown : Kind::general;
    }

    Kind jump() {
        const int offset = int((w & 0x3FF) ^ 0x200) - 0x200;
        op.cycles = 2;
        op.destination_offset = (address / 2 + 1 + offset) % (memory_size / 2);
        return w == 0x3FFF ? Kind::halt : Kind(int(Kind::jne) + (w >> 10 & 7));
    }

    Kind push_or_pop_many() {
        const bool pop = w & 0x200;
        op.bits = w & 0x100 ? 16 : 20;
        op.repeat = (w >> 4 & 15) + 1;
        op.source = w & 15;
        op.cycles = uint8_t(2 + op.repeat * (op.bits == 20 ? 2 : 1));
        const int lowest = pop ? op.source : op.source - op.repeat + 1;
        return lowest <= int(ZERO) || lowest + op.repeat > 16 ? Kind::unknown
               : pop                                          ? Kind::popm
                                                              : Kind::pushm;
    }

    // RRCM, RRAM, RLAM and RRUM.
    Kind rotate() {
        constexpr Operation operations[] = {Operation::rrc, Operation::rra, Operation::add, Operation::rrc};
        op.operation = operations[w >> 8 & 3];
        op.zero_carry = (w >> 8 & 3) == 3;
        op.bits = w & 0x10 ? 16 : 20;
        op.repeat = (w >> 10 & 3) + 1;
        op.source = op.destination = w & 15;
        op.cycles = 1;
        return Kind::general;
    }

    // The address instructions' index has 16 bits and a sign.
    Mode signed_index(unsigned n) {
        const Mode mode = source(n, 1);
        op.source_offset -= memory[(address + 3) % memory_size] & 0x80 ? 0x10000 : 0;
        return mode;
    }

    Kind calla() {
        op.bits = 20;
        const unsigned n = w & 15, form = w >> 4 & 15;
        if (form < 4 || form == 10 || form > 11)
            return Kind::unknown;
        const Mode mode = form == 5   ? signed_index(n)
                          : form < 8  ? source(n, form & 3)
                          : form < 10 ? source(form == 8 ? SR : PC, 1, n)
                                      : source(PC, 3, n);
        op.cycles = uint8_t(timing::calla[row()][mode] + stack_penalty(mode));
        return Kind::call;
    }

    Kind address_instruction() {
        constexpr Operation operations[] = {Operation::mov, Operation::cmp, Operation::add, Operation::sub};
        const unsigned n = w >> 8 & 15, form = w >> 4 & 15;
        op.bits = 20;
        op.destination = w & 15;
        op.operation = form < 8 ? Operation::mov : operations[form & 3];
        if (form == 6 || form == 7) {
            source(n, 0);
            index(form == 6 ? SR : w & 15, form == 6 ? w & 15 : 0, op.destination, op.destination_offset);
            op.destination_offset -= form == 7 && memory[(address + 3) % memory_size] & 0x80 ? 0x10000 : 0;
            op.destination_in_memory = true;
            op.cycles = timing::address_to_memory;
            return Kind::general;
        }
        const Mode mode = form < 2    ? source(n, 2 + form)
                          : form == 2 ? source(SR, 1, n)
                          : form == 3 ? signed_index(n)
                          : form < 12 ? source(PC, 3, n)
                                      : source(n, 0);
        op.cycles = w == 0x0110            ? timing::reta[row()]
                    : op.destination == PC ? timing::address_to_pc[row()][mode]
                                           : timing::address_to_register[mode];
        return Kind::general;
    }
};

} // namespace

Program::Program(const Setup &setup, const Family &family, Core core, const uint8_t *memory)
    : ops(memory_size / 2 + 4), regions(memory_size / 2, Region::other) {
    const auto mark = [&](Range range, Region region) {
        std::fill(regions.begin() + range.start / 2,
                  regions.begin() + (std::min(range.stop, memory_size) + 1) / 2, region);
    };
    mark(family.information, Region::read_only);
    mark(family.multiplier, Region::multiplier);
    mark({setup.flash.start, memory_size}, setup.fram ? Region::writable : Region::read_only);
    for (const auto &[start, bytes] : setup.segments) {
        // FRAM would let firmware overwrite its own code and constants, but that is surely a bug.
        const Range segment{start, uint32_t(start + bytes.size())};
        mark(segment, Region::read_only);
        for (uint32_t at = start / 2; 2 * at < segment.stop; ++at)
            ops[at] = Decoder(memory, 2 * at, core).decode();
    }
    for (const Range variables : setup.variables)
        if (setup.fram && setup.flash.contains(variables.start))
            mark(variables, Region::writable);
    mark(setup.ram, Region::writable);
    ops[host_address / 2].kind = Kind::host;

    // An image for the real part starts its stack at the end of enlarged RAM.
    Op &first = ops[(memory[reset_vector] | memory[reset_vector + 1] << 8) / 2];
    if (first.destination == SP && first.source == ZERO && first.source_offset == setup.stock_ram_stop)
        first.source_offset = setup.ram.stop;
}

} // namespace leaklab::msp430
