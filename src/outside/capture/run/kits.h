/* Copies of the tracker, or of the engine and its libraries, for processes that have changed their
 * root folder or their user, and so cannot load the originals. A kit is a hidden folder in such a
 * root, and lasts until the processes that asked for it have ended. */
#pragma once

#include <sys/types.h>

#include "base/vector.h"

struct kit {
    dev_t device; /* of the root folder */
    ino_t inode;
    int parent_fd;
    struct u32_vector users; /* process IDs */
};

DEFINE_VECTOR(kit_vector, struct kit)

struct kits {
    const char *own_file, *name; /* of the tracker or the engine, and of each kit's folder */
    bool needs_libraries;
    struct kit_vector made;
};

/** For LETTER_KIT. The process finds out by itself whether this has worked. */
void kits_provide(struct kits *kits, pid_t pid);

/** Removes the kits that only @pid has asked for. */
void kits_release(struct kits *kits, pid_t pid);

void kits_deinit(struct kits *kits);
