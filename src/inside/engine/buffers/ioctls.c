/* The requests of ioctl. One that takes a number or nothing has a row too, so that it is known to
 * write nothing. */
#include <errno.h>
#include <net/if.h>

#include <asm/ioctls.h>
#include <asm/termios.h>
#include <linux/ethtool.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <linux/serial.h>
#include <linux/sockios.h>

#include "engine/buffers/rules.h"

/* Of the special characters, only those count that every terminal in this mode heeds. */
static void shape_terminal_modes(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t characters = value + offsetof(struct termios, c_cc);
    walk_bytes(walk, value, walk->rule->bytes, COPIED);
    walk_bytes(walk, value, offsetof(struct termios, c_line), USED);
    if (walk_number(MEMBER_AT(value, struct termios, c_lflag)) & ICANON)
        walk_bytes(walk, characters + VINTR, VEOF + 1 - VINTR, USED);
    else
        walk_bytes(walk, characters + VTIME, VMIN + 1 - VTIME, USED);
}

/* The kernel copies a whole ifreq each way, but looks only at its name and one field. */
static uint64_t walk_interface_name(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct ifreq), walk->rule->use & (COPIED | ROOM));
    if (walk->pass == PASS_USED)
        walk_bytes(walk, value, walk_text_bytes(value, IFNAMSIZ - 1), USED);
    walk_bytes(walk, value + IFNAMSIZ - 1, 1, walk->rule->use & FILLED); /* with a NUL */
    return value + IFNAMSIZ;
}

/* The rule's item is the field, which is an answer if the rule has any. */
static void shape_interface(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t field = walk_interface_name(walk, value);
    walk_bytes(walk, field, walk->rule->bytes, walk->rule->use & FILLED ? FILLED : USED);
}

static void shape_interface_address(const struct buffer_walk *walk, uint64_t value)
{
    walk_socket_address(walk, walk_interface_name(walk, value), sizeof(sa_family_t));
}

static void shape_interface_index(const struct buffer_walk *walk, uint64_t value)
{
    walk_bytes(walk, value, sizeof(struct ifreq), COPIED | ROOM);
    walk_bytes(walk, MEMBER_AT(value, struct ifreq, ifr_ifindex), USED);
    walk_bytes(walk, value, IFNAMSIZ, FILLED);
}

/* Without room, the program asks only for the length. */
static void shape_interface_list(const struct buffer_walk *walk, uint64_t value)
{
    struct ifconf list;
    walk_bytes(walk, value, sizeof list, COPIED | ROOM);
    if (!program_read(&list, value, sizeof list))
        return;
    walk_bytes(walk, MEMBER_AT(value, struct ifconf, ifc_len),
               list.ifc_buf ? USED | FILLED : FILLED);
    walk_bytes(walk, MEMBER_AT(value, struct ifconf, ifc_buf), USED);
    walk_bytes(walk, (uintptr_t)list.ifc_buf, list.ifc_len < 0 ? 0 : list.ifc_len, OUT);
}

/* An answer starts with its command. Any that is not named here has at least a value after that. */
static uint64_t ethtool_answer_bytes(uint64_t answer)
{
    uint64_t count = walk_number(answer + sizeof(uint32_t), sizeof(uint32_t));
    switch (walk_number(answer, sizeof(uint32_t))) {
    case ETHTOOL_GSET:
        return sizeof(struct ethtool_cmd);
    case ETHTOOL_GDRVINFO:
        return sizeof(struct ethtool_drvinfo);
    case ETHTOOL_GWOL:
        return sizeof(struct ethtool_wolinfo);
    case ETHTOOL_GCOALESCE:
        return sizeof(struct ethtool_coalesce);
    case ETHTOOL_GRINGPARAM:
        return sizeof(struct ethtool_ringparam);
    case ETHTOOL_GPAUSEPARAM:
        return sizeof(struct ethtool_pauseparam);
    case ETHTOOL_GCHANNELS:
        return sizeof(struct ethtool_channels);
    case ETHTOOL_GET_TS_INFO:
        return sizeof(struct ethtool_ts_info);
    case ETHTOOL_GPERMADDR:
        return sizeof(struct ethtool_perm_addr) + count;
    case ETHTOOL_GSTATS:
        return sizeof(struct ethtool_stats) + count * sizeof(uint64_t);
    case ETHTOOL_GFEATURES:
        return sizeof(struct ethtool_gfeatures) + count * sizeof(struct ethtool_get_features_block);
    case ETHTOOL_GSTRINGS:
        return sizeof(struct ethtool_gstrings) +
               walk_number(MEMBER_AT(answer, struct ethtool_gstrings, len)) * ETH_GSTRING_LEN;
    case ETHTOOL_GLINKSETTINGS: {
        int8_t words =
            walk_number(MEMBER_AT(answer, struct ethtool_link_settings, link_mode_masks_nwords));
        return sizeof(struct ethtool_link_settings) + (words < 0 ? 0 : words) * sizeof(uint32_t[3]);
    }
    default:
        return sizeof(struct ethtool_value);
    }
}

static void shape_ethtool(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t field = walk_interface_name(walk, value), answer = walk_number(field, sizeof answer);
    walk_bytes(walk, field, sizeof answer, USED);
    walk_bytes(walk, answer, sizeof(uint32_t), IN);
    if (walk->pass == PASS_WRITTEN && walk->call->result >= 0)
        walk_bytes(walk, answer, ethtool_answer_bytes(answer), FILLED);
}

static void shape_extents(const struct buffer_walk *walk, uint64_t value)
{
    uint64_t room = walk_number(MEMBER_AT(value, struct fiemap, fm_extent_count));
    uint64_t found = walk_number(MEMBER_AT(value, struct fiemap, fm_mapped_extents));
    uint64_t list = value + sizeof(struct fiemap);
    walk_bytes(walk, value, sizeof(struct fiemap), COPIED | OUT | EVEN_IF_FAILED);
    walk_bytes(walk, value, offsetof(struct fiemap, fm_mapped_extents), USED);
    walk_bytes(walk, MEMBER_AT(value, struct fiemap, fm_extent_count), USED);
    walk_bytes(walk, list, room * sizeof(struct fiemap_extent), ROOM);
    walk_bytes(walk, list, min_u64(found, room) * sizeof(struct fiemap_extent), FILLED);
}

/* Many requests that claim to take a pointer take a number, or give the wrong size. So a claim is
 * trusted only where that can cause no report. */
static void shape_encoded(const struct buffer_walk *walk, uint64_t value)
{
    uint32_t request = walk->call->arguments[1];
    struct buffer_walk unsure = walk_ahead(walk);
    if (walk->pass == PASS_WRITTEN && (_IOC_DIR(request) & _IOC_READ) &&
        walk->call->result != -ENOTTY && walk->call->result != -EBADF)
        walk_bytes(&unsure, value, _IOC_SIZE(request), FILLED);
}

/* clang-format off */
#define PLAIN(code) REQUEST(code, NONE)
#define NUMBER(code) REQUEST(code, INT(arg))
#define GETS(code, type) REQUEST(code, ONE(arg, OUT, type))
#define SETS(code, type, ...) REQUEST(code, ONE(arg, IN, type, CALLED(#code), __VA_ARGS__))
#define TAKES(code, type) REQUEST(code, ONE(arg, COPIED, type))
#define MODES(code, type) \
    REQUEST(code, SHAPED(arg, IN, terminal_modes, .bytes = sizeof(type), CALLED("TCSET{S,SW,SF}")))
#define GETS_FIELD(code, type) \
    REQUEST(code, SHAPED(arg, BOTH, interface, .bytes = sizeof(type), CALLED(#code)))
#define SETS_FIELD(code, type) \
    REQUEST(code, SHAPED(arg, IN, interface, .bytes = sizeof(type), CALLED(#code)))
#define SETS_ADDRESS(code) REQUEST(code, SHAPED(arg, IN, interface_address, CALLED("SIOCSIF*ADDR")))

/* The commonest come first. */
static const struct request_rule rows[] = {
    /* Any descriptor. */
    GETS(FIONREAD, int), SETS(FIONBIO, int), PLAIN(FIOCLEX), PLAIN(FIONCLEX), SETS(FIOASYNC, int),
    GETS(FIOQSIZE, int64_t),

    /* Terminals. Programs often leave a window's size in pixels unset. */
    GETS(TCGETS, struct termios), MODES(TCSETS, struct termios), MODES(TCSETSW, struct termios),
    MODES(TCSETSF, struct termios),
    GETS(TCGETS2, struct termios2), MODES(TCSETS2, struct termios2),
    MODES(TCSETSW2, struct termios2), MODES(TCSETSF2, struct termios2),
    GETS(TIOCGWINSZ, struct winsize),
    SETS(TIOCSWINSZ, struct winsize, USES_FIRST(offsetof(struct winsize, ws_xpixel))),
    GETS(TIOCGPGRP, pid_t), SETS(TIOCSPGRP, pid_t), GETS(TIOCGSID, pid_t), GETS(TIOCOUTQ, int),
    GETS(TCGETA, struct termio), TAKES(TCSETA, struct termio), TAKES(TCSETAW, struct termio),
    TAKES(TCSETAF, struct termio),
    NUMBER(TCSBRK), NUMBER(TCSBRKP), NUMBER(TCXONC), NUMBER(TCFLSH), PLAIN(TIOCSBRK),
    PLAIN(TIOCCBRK), PLAIN(TIOCEXCL), PLAIN(TIOCNXCL), GETS(TIOCGEXCL, int), PLAIN(TIOCSCTTY),
    PLAIN(TIOCNOTTY), PLAIN(TIOCCONS), PLAIN(TIOCVHANGUP), SETS(TIOCSTI, char),
    GETS(TIOCGETD, int), SETS(TIOCSETD, int), GETS(TIOCGDEV, int),
    GETS(TIOCGPTN, int), NUMBER(TIOCGPTPEER), GETS(TIOCGPTLCK, int), SETS(TIOCSPTLCK, int),
    GETS(TIOCGPKT, int), SETS(TIOCPKT, int), NUMBER(TIOCSIG),
    GETS(TIOCGLCKTRMIOS, struct termios), TAKES(TIOCSLCKTRMIOS, struct termios),
    GETS(TIOCGSOFTCAR, int), SETS(TIOCSSOFTCAR, int),

    /* Serial lines. */
    GETS(TIOCMGET, int), SETS(TIOCMSET, int), SETS(TIOCMBIS, int), SETS(TIOCMBIC, int),
    NUMBER(TIOCMIWAIT), GETS(TIOCSERGETLSR, int), GETS(TIOCGICOUNT, struct serial_icounter_struct),
    GETS(TIOCGSERIAL, struct serial_struct), TAKES(TIOCSSERIAL, struct serial_struct),
    GETS(TIOCGRS485, struct serial_rs485),
    REQUEST(TIOCSRS485, ONE(arg, COPIED | OUT, struct serial_rs485)),

    /* Sockets and interfaces. */
    GETS(SIOCATMARK, int), GETS(SIOCOUTQNSD, int), GETS(FIOGETOWN, int), SETS(FIOSETOWN, int),
    GETS(SIOCGPGRP, int), SETS(SIOCSPGRP, int), PLAIN(SIOCGSKNS),
    GETS(SIOCGSTAMP_OLD, struct timespec), GETS(SIOCGSTAMPNS_OLD, struct timespec),
    REQUEST(SIOCGIFCONF, SHAPED(arg, BOTH, interface_list, CALLED("SIOCGIFCONF"))),
    REQUEST(SIOCGIFNAME, SHAPED(arg, BOTH, interface_index, CALLED("SIOCGIFNAME"))),
    REQUEST(SIOCETHTOOL, SHAPED(arg, BOTH, ethtool, CALLED("SIOCETHTOOL"))),
    GETS_FIELD(SIOCGIFINDEX, int), GETS_FIELD(SIOCGIFFLAGS, short), SETS_FIELD(SIOCSIFFLAGS, short),
    GETS_FIELD(SIOCGIFMTU, int), SETS_FIELD(SIOCSIFMTU, int),
    GETS_FIELD(SIOCGIFMETRIC, int), SETS_FIELD(SIOCSIFMETRIC, int),
    GETS_FIELD(SIOCGIFTXQLEN, int), SETS_FIELD(SIOCSIFTXQLEN, int),
    GETS_FIELD(SIOCGIFMAP, struct ifmap), GETS_FIELD(SIOCGMIIPHY, uint16_t[4]),
    GETS_FIELD(SIOCGMIIREG, uint16_t[4]),
    GETS_FIELD(SIOCGIFADDR, struct sockaddr), SETS_ADDRESS(SIOCSIFADDR),
    GETS_FIELD(SIOCGIFDSTADDR, struct sockaddr), SETS_ADDRESS(SIOCSIFDSTADDR),
    GETS_FIELD(SIOCGIFBRDADDR, struct sockaddr), SETS_ADDRESS(SIOCSIFBRDADDR),
    GETS_FIELD(SIOCGIFNETMASK, struct sockaddr), SETS_ADDRESS(SIOCSIFNETMASK),
    GETS_FIELD(SIOCGIFHWADDR, struct sockaddr), SETS_ADDRESS(SIOCSIFHWADDR),

    /* Files. Those of flags and versions move an int, though their numbers say a long. */
    GETS(FS_IOC_GETFLAGS, int), SETS(FS_IOC_SETFLAGS, int),
    GETS(FS_IOC_GETVERSION, int), SETS(FS_IOC_SETVERSION, int),
    GETS(FS_IOC_FSGETXATTR, struct fsxattr),
    SETS(FS_IOC_FSSETXATTR, struct fsxattr, USES_FIRST(offsetof(struct fsxattr, fsx_nextents))),
    REQUEST(FS_IOC_FIEMAP, SHAPED(arg, BOTH, extents, CALLED("FS_IOC_FIEMAP"))),
    REQUEST(FIBMAP, ONE(arg, BOTH, int, CALLED("FIBMAP"))), GETS(FIGETBSZ, int),
    NUMBER(FICLONE), SETS(FICLONERANGE, struct file_clone_range), PLAIN(FIFREEZE), PLAIN(FITHAW),
    REQUEST(FITRIM, ONE(arg, BOTH, struct fstrim_range, CALLED("FITRIM"))),

    /* Block devices. */
    GETS(BLKGETSIZE64, uint64_t), GETS(BLKGETSIZE, long), GETS(BLKSSZGET, int),
    GETS(BLKPBSZGET, int), GETS(BLKBSZGET, int), SETS(BLKBSZSET, int), GETS(BLKIOMIN, int),
    GETS(BLKIOOPT, int), GETS(BLKALIGNOFF, int), GETS(BLKSECTGET, short), GETS(BLKROGET, int),
    SETS(BLKROSET, int), GETS(BLKRAGET, long), NUMBER(BLKRASET), GETS(BLKFRAGET, long),
    NUMBER(BLKFRASET), GETS(BLKROTATIONAL, short), GETS(BLKDISCARDZEROES, int),
    SETS(BLKDISCARD, uint64_t[2]), SETS(BLKSECDISCARD, uint64_t[2]), SETS(BLKZEROOUT, uint64_t[2]),
    PLAIN(BLKRRPART), PLAIN(BLKFLSBUF), GETS(HDIO_GETGEO, struct hd_geometry),
};

const struct request_table ioctl_requests =
    REQUEST_TABLE(1, 0, rows, {.name = "arg", .use = FILLED | UNDESCRIBED, .shape = shape_encoded});
/* clang-format on */
