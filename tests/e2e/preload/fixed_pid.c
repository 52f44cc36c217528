// Preloaded into plain nvcc, this gives its temporary files the names that archmux uses: those of process id
// 0. The names decide the order of the strings in debug info, so only then are the two objects identical.
#include <stdlib.h>
#include <unistd.h>

pid_t getpid(void) { return 0; }

// nvcc's children keep their real process ids.
__attribute__((constructor)) static void remove_preload(void) { unsetenv("LD_PRELOAD"); }
