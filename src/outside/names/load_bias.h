/* Works out where a module was loaded from the frames of a log that does not say.
 *
 * A bias is a whole number of pages that puts every frame in the module's code. Among those, the
 * true one puts each return address just after a call instruction, and each name on its function.
 */
#pragma once

#include "names/address_space.h"

struct sighting {
    uint64_t address; /* at run time; for a caller, the return address less one */
    bool is_caller;
    const char *function; /* as the log names it, or NULL */
};

DEFINE_VECTOR(sighting_vector, struct sighting)

/** False unless the evidence leaves one bias. @usual lists those that the log's writer tends to
 *  give the module; for these it is enough that the evidence does not speak against them. */
bool load_bias_infer(const struct space_module *module, struct sighting_vector *sightings,
                     const struct u64_vector *usual, uint64_t *bias);

/** Whether frames whose addresses are the module's own show that its file is of another build. */
bool load_bias_rules_out_file(const struct space_module *module, struct sighting_vector *sightings);

/** Whether the module's code shows that no call ends just before @address, so that it cannot be a
 *  return address. False if the code is not at hand. */
bool load_bias_rules_out_return(const struct space_module *module, uint64_t address);
