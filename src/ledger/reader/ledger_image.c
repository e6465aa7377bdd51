#include "ledger/reader/ledger_image.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Two builds of one version differ, while it is being developed, mostly in these sizes. */
static char *make_label(void)
{
    size_t bytes = 0;
    for (enum ledger_array array = 0; array < LEDGER_ARRAY_COUNT; array++)
        bytes += ledger_item_bytes(array);
    return memory_format(DOWSE_VERSION " %zu %zu", sizeof(struct ledger_header), bytes);
}

void ledger_image_make(const struct ledger *ledger, struct buffer *out)
{
    AUTO(free) char *label = make_label();
    AUTO(free) struct ledger_header *header = NEW(struct ledger_header);
    memcpy(header, ledger->header, sizeof *header);
    buffer_append(out, label, strlen(label) + 1);
    size_t start = out->count;
    buffer_append(out, header, sizeof *header);
    for (enum ledger_array array = 0; array < LEDGER_ARRAY_COUNT; array++) {
        uint32_t count;
        AUTO(free) void *items = ledger_read_array(ledger, array, &count);
        header->arrays[array].offset = out->count - start;
        header->arrays[array].count = count;
        buffer_append(out, items, count * ledger_item_bytes(array));
    }
    memcpy(out->items + start, header, sizeof *header);
}

struct error *ledger_image_read(struct bytes image, struct ledger_copy **out)
{
    AUTO(free) char *own_label = make_label();
    struct cursor in = bytes_cursor(image, 0);
    const char *label = cursor_string(&in);
    if (!label || strcmp(label, own_label) != 0)
        return error_new(
            "another version of 'dowse check' wrote it, and only that can read its heap");
    size_t count = cursor_remaining(&in);
    AUTO(close) int fd = memfd_create("ledger", MFD_CLOEXEC);
    if (write(fd, cursor_bytes(&in, count), count) != (ssize_t)count)
        return error_errno("its record of the heap cannot be unpacked");
    AUTO(free) char *path = memory_format("/proc/self/fd/%d", fd);
    struct ledger *ledger = ledger_open(path);
    if (!ledger)
        return error_new("its record of the heap is damaged");
    struct error *error = ledger_copy_create(ledger, out);
    ledger_close(ledger);
    return error;
}
