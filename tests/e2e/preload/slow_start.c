// Delays the start of each compiler process, so that sampling /proc finds it however short its work is.
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { kDelayMicroseconds = 200000 };

__attribute__((constructor)) static void delay_compiler(void) {
  const char* names[] = {"cicc", "ptxas", "cudafe++", "cc1plus"};
  for (size_t index = 0; index < sizeof names / sizeof *names; ++index)
    if (strcmp(program_invocation_short_name, names[index]) == 0) usleep(kDelayMicroseconds);
}
