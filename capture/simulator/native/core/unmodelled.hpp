#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

namespace leaklab {

// The accesses that a machine and its forks have let through. The list does not depend on their order.
class Unmodelled {
public:
    using Access = std::tuple<uint32_t, bool, uint32_t>; // the address, whether written, and the first pc
    static constexpr size_t most = 256;                  // a loop that runs off an array would list thousands

    void note(uint32_t address, bool write, uint32_t pc, uint64_t cycle) {
        const std::lock_guard<std::mutex> lock(mutex);
        const std::pair<uint64_t, uint32_t> now{cycle, pc};
        auto &earliest = first.try_emplace({address, write}, now).first->second;
        earliest = std::min(earliest, now);
        if (first.size() > most)
            first.erase(std::prev(first.end()));
    }

    std::vector<Access> list() {
        const std::lock_guard<std::mutex> lock(mutex);
        std::vector<Access> accesses;
        for (const auto &[access, when] : first)
            accesses.emplace_back(access.first, access.second, when.second);
        return accesses;
    }

private:
    std::mutex mutex;
    std::map<std::pair<uint32_t, bool>, std::pair<uint64_t, uint32_t>> first;
};

} // namespace leaklab
