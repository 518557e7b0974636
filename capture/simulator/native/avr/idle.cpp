// Whether firmware with interrupts or timers on only waits for input.
//
// It does for certain if its loop comes back to the very same state, and reads nothing that time or a timer's
// handler can change. Otherwise core/waiting.hpp decides, from how long the firmware has spun or has looked
// for input: at the receiver's status, or at the variables that the receiver's handler writes.
#include <set>

#include "avr/avr.hpp"
#include "avr/flags.hpp"

namespace leaklab::avr {
namespace {

using Cause = Wiring::Cause;

constexpr uint64_t longest_loop = 1024;    // cycles, for two rounds of it
constexpr uint64_t longest_handler = 4096; // cycles
constexpr size_t most_instructions = 4096; // that a handler can reach

// Enough to fill a block of a common size, then every usual end of a line.
const std::string sample_input = std::string(64, 'a') + std::string("\r\n\0", 3);

} // namespace

// What the handlers of the enabled interrupts write.
struct Avr::Watch {
    uint64_t enabled;
    std::set<uint32_t> input, time;
    bool time_is_known = true; // `time` is complete, and these handlers do nothing else
};

void Avr::note_load(uint32_t address) {
    if (rehearsing)
        saw_time_pass |= watch && watch->time.count(address);
    else if (watch->input.count(address) && !uart.has_byte())
        note_look();
}

void Avr::note_look() {
    if (!triggered && waiting.looked_for_input(cycles))
        stop = Stop::idle;
    if (due == never) // no proof is planned yet
        attend_soon();
}

void Avr::try_to_prove_idle() {
    const bool interruptible = sreg & Flags::I;
    if (pending >= 0 && interruptible) { // soon, but after its handler has had a chance
        waiting.next_proof = cycles + Uart::tight_loop;
        return;
    }
    waiting.put_off_proof(cycles);
    if (is_receiving() || stall)
        return;
    update_watch();
    const auto ahead = std::make_unique<Avr>(*this);
    if (!ahead->repeats_itself())
        return;
    if ((watch->time_is_known && !ahead->saw_time_pass && pending < 0) || waiting.spun(cycles))
        stop = Stop::idle;
}

void Avr::update_watch() {
    if (watch && watch->enabled == enabled)
        return;
    const auto found = std::make_shared<Watch>();
    found->enabled = enabled;
    for (uint64_t left = enabled; left; left &= left - 1) {
        const Wiring::Source &source = wiring->sources[__builtin_ctzll(left)];
        if (source.cause == Cause::timer || source.cause == Cause::eeprom_ready) {
            found->time_is_known &= find_stores(source.vector, *found);
        } else if (source.cause == Cause::received && source.unit == wiring->host_usart) {
            if (watch)
                found->input = watch->input;
            if (found->input.empty())
                find_input_variables(*found);
        }
    }
    watch = found;
    watched_stop = found->input.empty() ? 0 : *found->input.rbegin() + 1;
    unwatched.start = triggered ? ram.start : std::max(ram.start, watched_stop);
}

// Runs this fork on. The first round of a loop may still tidy up memory, so the later ones are compared with
// it.
bool Avr::repeats_itself() {
    rehearsing = true;
    saw_time_pass = false;
    const auto state = [&] { return std::tuple(pc, stack, sreg, r); };
    const auto start = state();
    std::unique_ptr<Memory> before;
    try {
        for (const uint64_t end = cycles + longest_loop; cycles < end && run(1) == Stop::budget;) {
            if (pc != std::get<0>(start) || state() != start)
                continue;
            if (!before)
                before = std::make_unique<Memory>(memory);
            else if (*before == memory)
                return true;
        }
    } catch (const Fault &) { // the machine itself will come to it
    }
    return false;
}

// Feeds the receiver's handler on a fork, and sees what it changes besides the bytes that it stores.
void Avr::find_input_variables(Watch &found) const {
    const auto trial = std::make_unique<Avr>(*this);
    Avr &m = *trial;
    m.rehearsing = true;
    const auto is_receiver = [&](const Wiring::Source &source) {
        return source.cause == Cause::received && source.unit == wiring->host_usart;
    };
    const auto &sources = wiring->sources;
    try {
        for (const char byte : sample_input) {
            const auto before = std::make_unique<Memory>(m.memory);
            m.uart.send_to_chip({byte});
            m.byte_arrives_at = m.cycles;
            m.pending = int(std::find_if(sources.begin(), sources.end(), is_receiver) - sources.begin());
            m.run_core(Step::interrupt, m.cycles, m.cycles, nullptr);
            uint32_t lowest = m.stack;
            for (const uint64_t end = m.cycles + longest_handler; m.stack != stack;
                 lowest = std::min(lowest, m.stack))
                if (m.cycles >= end || m.run(1) == Stop::idle)
                    return;
            for (uint32_t address = ram.start; address < std::min(lowest, ram.stop); ++address)
                if (m.memory[address] != (*before)[address] && m.memory[address] != uint8_t(byte))
                    found.input.insert(address);
        }
    } catch (const Fault &) { // the handler did not expect this input
    }
}

// Follows every path of a handler. Says whether all that it can do is to store to the fixed addresses that
// were found.
bool Avr::find_stores(uint32_t vector, Watch &found) const {
    std::set<uint32_t> seen;
    for (std::vector<uint32_t> open{2 * vector}; !open.empty();) {
        const uint32_t at = open.back();
        open.pop_back();
        if (!seen.insert(at).second)
            continue;
        const Op op = program->plain[at];
        uint32_t next = at + 1;
        switch (op.kind) {
        case Kind::ret:
        case Kind::reti:
            continue;
        case Kind::rjmp:
        case Kind::jmp:
            next = op.target();
            break;
        case Kind::call:
            ++next;
            [[fallthrough]];
        case Kind::rcall:
            open.push_back(op.target());
            break;
        case Kind::breq:
        case Kind::brne:
        case Kind::brcs:
        case Kind::brcc:
        case Kind::brbs:
        case Kind::brbc:
            open.push_back(at + op.offset());
            break;
        case Kind::cpse:
        case Kind::sbrc:
        case Kind::sbrs:
            open.push_back(next + op.bytes.k);
            break;
        case Kind::lds:
        case Kind::sts:
            if (!ram.contains(op.word))
                return false;
            if (op.kind == Kind::sts)
                found.time.insert(op.word);
            ++next;
            break;
        case Kind::in:
        case Kind::out: // saving and restoring the core's registers is all that is allowed
            if (op.bytes.k != SREG && op.bytes.k != RAMPZ)
                return false;
            break;
        case Kind::push:
        case Kind::pop:
            break;
        default:
            if (!only_computes(op.kind))
                return false;
        }
        if (seen.size() > most_instructions)
            return false;
        open.push_back(next);
    }
    return true;
}

} // namespace leaklab::avr
