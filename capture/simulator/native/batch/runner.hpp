// Runs many short trials with no return to Python between them.
//
// It explains nothing: it gives up on a trial that goes any other way than the script says, and Python runs
// that one again by itself.
#pragma once

#include "batch/script.hpp"
#include "leakage/scope.hpp"

namespace leaklab {

// The trials' inputs and results. The pointers have room for `count` trials.
struct Trials {
    size_t count;
    uint8_t *rows;
    const uint64_t *noise_seeds; // null if only the traces' lengths are wanted
    const uint64_t *delays;
    int64_t *lengths;
    int64_t *pulses;              // in cycles; -1 where the window ended first
    std::vector<int16_t> samples; // of one trace after the other
    uint64_t cycles = 0;          // that all took together
};

class Runner {
public:
    Runner(const Script &script, const Machine &ready, Scope &scope, Trials &trials);

    // Returns how many trials were done: it stops at one that it gives up, and once `budget` cycles are
    // spent.
    size_t run(uint64_t budget);

private:
    int64_t play(size_t trial);
    void begin(const Frame &frame);
    void end(const Frame &frame);
    void settle(Slice slice);
    void record(size_t trial);

    Stop advance(uint64_t most = never);
    void serve_stub();
    uint64_t cycles_left() const;

    void load(const Moves &moves, const uint8_t *bytes);
    void store(const Moves &moves, uint8_t *bytes);
    uint64_t number(const Moves &moves);

    const Script &script;
    const Machine &ready;
    Scope &scope;
    Trials &trials;
    const std::unique_ptr<Machine> machine;
    std::vector<int16_t> block;

    // Of the present trial.
    uint8_t *row = nullptr;
    std::vector<uint64_t> handed_out; // by each stub
    struct {
        std::vector<uint32_t> registers;
        uint32_t status, sp, pc;
    } interrupted{};
    std::vector<uint32_t> at_entry;
};

} // namespace leaklab
