#include "tracker/patches.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "ledger/writer/footprint.h"
#include "tracker/exports.h"

enum {
    PLACE_STEP_BYTES = 1 << 20,
    PLACES_EACH_WAY = 1024,
};

bool patches_write(uint64_t address, const void *code, size_t bytes)
{
    uint64_t start = align_down(address, PAGE_BYTES), length = address + bytes - start;
    if (RAW_SYSCALL(mprotect, start, length, PROT_READ | PROT_WRITE | PROT_EXEC) == 0) {
        memcpy((void *)address, code, bytes);
        return RAW_SYSCALL(mprotect, start, length, PROT_READ | PROT_EXEC) == 0;
    }
    /* A service may be denied memory that is both writable and executable. */
    long fd = RAW_SYSCALL(open, (long)"/proc/self/mem", O_WRONLY | O_CLOEXEC);
    long written = RAW_SYSCALL(pwrite64, fd, (long)code, bytes, address);
    RAW_SYSCALL(close, fd);
    return written == (long)bytes;
}

bool patches_replace(const struct link_map *module, const char *name, void *replacement)
{
    const struct __attribute__((packed)) {
        uint8_t jump_through_next_word[6];
        void *target;
    } code = {{0xff, 0x25}, replacement};
    struct definition function = exports_find_in(module, name);
    return !function.address || (function.size_bytes >= sizeof code &&
                                 patches_write((uintptr_t)function.address, &code, sizeof code));
}

/* Above the code, the break or the stack may want to grow, so that comes last. */
void *patches_map_near(uint64_t code, size_t bytes)
{
    for (int64_t tries = 1; tries <= 2 * PLACES_EACH_WAY; tries++) {
        int64_t steps = tries <= PLACES_EACH_WAY ? -tries : tries - PLACES_EACH_WAY;
        int64_t place = (int64_t)align_down(code, PLACE_STEP_BYTES) + steps * PLACE_STEP_BYTES;
        if (place > 0 &&
            footprint_map(place, bytes, PROT_READ | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == place)
            return (void *)place;
    }
    return NULL;
}
