#include "tracker/patches.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "tracker/exports.h"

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
