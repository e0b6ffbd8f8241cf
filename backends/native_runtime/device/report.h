// Sends the emulated device's reports about a kernel to Python, which turns each site (an address in
// the code) into a line of source.
#pragma once
#include <cstdint>
#include <string>

namespace device {

using Site = const void*;  // an address in the kernel's code

struct Report {
    const char* kind = nullptr;  // a finding's kind, "unavailable", "limit" or "remark"; or null
    std::string text;            // "{0}" and "{1}" stand for the sites
    Site sites[2] = {};
};

inline void (*on_report)(const char* kind, const char* text, Site first, Site second);

inline void send(const Report& report) {
    if (report.kind && on_report)
        on_report(report.kind, report.text.c_str(), report.sites[0], report.sites[1]);
}

inline std::string counted(size_t count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

// Returns the index of a thread or a block as text, with only the axes that the launch uses.
inline std::string coordinates(size_t flat, const unsigned sizes[3]) {
    if (sizes[1] == 1 && sizes[2] == 1) return std::to_string(flat);
    std::string text = "(" + std::to_string(flat % sizes[0]);
    text += ", " + std::to_string(flat / sizes[0] % sizes[1]);
    if (sizes[2] > 1) text += ", " + std::to_string(flat / sizes[0] / sizes[1]);
    return text + ")";
}

}  // namespace device
