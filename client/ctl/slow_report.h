#pragma once

#include "client/ctl/slow_findings.h"

namespace archmux {

// Prints the `archmuxctl slow` report for `records`, with at most `limit` entries in each list.
void print_slow_report(const Records& records, size_t limit, bool json);

}  // namespace archmux
