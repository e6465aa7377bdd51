/* In place of libFuzzer: `fuzz ROUNDS FILE...` runs each file, and seeded mutations of it. */
#include <stdio.h>
#include <string.h>

#include "fuzz.h"

/* A copy of the exact size, so that ASan sees a read past its end. */
static void run(const struct buffer *seed, uint64_t *state, unsigned change_count)
{
    size_t count = change_count == 3 ? hash_u64(++*state) % (seed->count + 1) : seed->count;
    AUTO(free) uint8_t *input = memory_array(count, 1);
    memcpy(input, seed->items, count);
    while (count && change_count--) {
        uint64_t random = hash_u64(hash_u64(++*state));
        input[random % count] = random >> 40 & 1 ? random >> 48 : input[(random >> 20) % count];
    }
    LLVMFuzzerTestOneInput(input, count);
}

int main(int argc, char **argv)
{
    uint64_t state = 0, rounds = strtoull(argv[1], NULL, 10);
    for (int i = 2; i < argc; i++) {
        SCOPED(buffer_deinit) struct buffer seed = {0};
        fuzz_require(buffer_read_file(&seed, argv[i]));
        for (uint64_t round = 0; round <= rounds; round++)
            run(&seed, &state, round ? 1 + round % 8 : 0);
    }
    fprintf(stderr, "survived\n");
    return 0;
}
