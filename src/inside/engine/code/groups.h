/* Gathers the plain accesses of a block that differ only in their displacements, so that a probe
 * can deal with each such group at once. */
#pragma once

#include "engine/probe.h"

enum {
    GROUP_MEMBERS_MAX = 8,
    GROUP_LEFT_OUT = 0, /* the kind of an access that is not wanted */
    GROUP_ALONE,        /* and of one that is to be a group by itself */
    GROUP_FIRST_KIND,
};

struct group_member {
    uint16_t start, bytes; /* from the group's lowest address */
    uint8_t index;         /* of its instruction */
    bool reads, writes;
};

struct access_group {
    struct operand_place place; /* the lowest address */
    uint16_t reach_bytes;
    uint8_t kind, count;
    /* The instruction that is best to come before: the registers of `place` have their values
     * there, no member has run, and the flags are dead if they can be. */
    uint8_t index;
    struct group_member members[GROUP_MEMBERS_MAX];
};

struct group_rules {
    /** Only accesses of one kind share a group. */
    unsigned (*kind_of)(const struct instruction *instruction, const struct access *access);
    uint16_t reach_bytes_max;
    bool crosses_exits; /* so a member may turn out not to run */
};

struct access_groups {
    unsigned count;
    struct access_group items[2 * BLOCK_INSTRUCTIONS_MAX];
};

void groups_find(struct access_groups *out, const struct block_plan *plan,
                 const struct group_rules *rules);
