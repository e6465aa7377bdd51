/* The data of a snapshot with --contents, read as its types have it. Nothing in the data is
 * trusted: what lies outside its object reads as missing. Threads may share a `struct values`. */
#pragma once

#include "base/bytes.h"
#include "recording/recording.h"

struct values {
    const struct recording *recording;
    const struct snapshot *snapshot;
    uint64_t *starts;      /* of each object in the snapshot's data; NULL if it has none */
    struct map list_texts; /* from the first cell of a Haskell String to its text */
};

/** A value at some place. */
struct datum {
    const struct data_type *type; /* NULL for a variant that holds nothing */
    const char *name;             /* or NULL */
    uint64_t address;
    struct bytes bytes; /* fewer than its type has if it is cut, and more for a flexible array */
    uint32_t bit_offset, bit_count;
};

#define LENGTH_UNKNOWN UINT64_MAX

/** Where the characters of a string are. */
struct string_place {
    uint64_t address;
    uint64_t length; /* LENGTH_UNKNOWN if they end with a NUL */
};

/** The snapshot has its data. Haskell's Strings also need its details. */
void values_init(struct values *values, const struct recording *recording,
                 const struct snapshot *snapshot);
void values_deinit(struct values *values);

struct bytes values_of_object(const struct values *values, uint32_t object);

/** The object that has @address within it, or NO_INDEX. */
uint32_t values_object_at(const struct values *values, uint64_t address);

/** The characters, as far as the snapshot has them. `start` is NULL if it has none. */
struct bytes values_read_string(const struct values *values, struct string_place place);

/** The places in `data_parts` of the values that @object holds. */
struct range values_parts(const struct values *values, uint32_t object);
struct datum values_part(const struct values *values, size_t index);

/** The bits of a number of up to 8 bytes, with those of a signed one extended. */
uint64_t datum_number(struct datum datum);

/** The address in a pointer, or in a container that has an `address_at`. */
uint64_t datum_address(struct datum datum);

/** False if it is neither a string nor a pointer to one. */
bool datum_string(struct datum datum, struct string_place *out);

/** How many fields or elements it has. Of variants, only the one in use counts. For a container
 *  this is its size, whether or not datum_items can give them. */
uint64_t datum_count(const struct values *values, struct datum datum);

/** The field, element or variant at @index, which is below the count. Not for a container. */
struct datum datum_child(const struct values *values, struct datum datum, uint64_t index);

/** The items of a container as an array of the type @array, which this fills in. False if they do
 *  not lie in a row within the heap. */
bool datum_items(const struct values *values, struct datum datum, struct data_type *array,
                 struct datum *out);

/** Whether it is an array of characters or of unsigned bytes. */
bool datum_is_byte_array(const struct values *values, struct datum datum);

/** @bytes up to the first NUL. */
struct bytes values_before_nul(struct bytes bytes);
