#pragma once

namespace archmux {

// Checks the installation and the build environment, and prints a remedy for each problem. Returns the exit
// status: 1 if a problem prevents archmux from working.
int print_doctor_report(bool json);

}  // namespace archmux
