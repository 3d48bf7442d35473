/* Append the name of each function of the stand-in to $STAND_IN_TRACE, when it is first called.
 * The compiler's -finstrument-functions makes the calls. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HOOK __attribute__((no_instrument_function, visibility("hidden")))
enum { SLOTS = 1 << 14 };
static void *seen[SLOTS];

HOOK void __cyg_profile_func_enter(void *function, void *caller) {
    void **slot = &seen[((uintptr_t)function >> 4) % SLOTS];
    /* Two functions that share a slot are only written more than once. */
    if (__atomic_exchange_n(slot, function, __ATOMIC_RELAXED) == function) return;
    const char *path = getenv("STAND_IN_TRACE");
    Dl_info symbol;
    if (!path || !dladdr(function, &symbol) || symbol.dli_saddr != function) return;
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
    dprintf(file, "%s\n", symbol.dli_sname);
    close(file);
}

HOOK void __cyg_profile_func_exit(void *function, void *caller) {}
