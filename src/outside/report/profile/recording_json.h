/* The --json output of `report`, `top` and `leaks`. docs/reports.md gives every member. */
#pragma once

#include "analysis/sites/site_tree.h"
#include "report/json.h"

void json_amount(struct json *json, const char *key, struct amount amount);
void json_amount_if(struct json *json, const char *key, bool is_known, struct amount amount);
void json_amount_members(struct json *json, struct amount amount);

/** The members "ending", "exit_status" and "signal"; and "rank" and "host". */
void recording_json_ending(struct json *json, enum ending ending, uint32_t code);
void recording_json_placement(struct json *json, const struct recording *recording,
                              struct placement placement);

/** Begins an object with the members "process", "warnings" and "unchecked", which every reading
 * command gives.
 */
void recording_json_begin(struct json *json, const char *key, const struct recording *recording);

/** The member @key, with an amount for each kind of leak, and "why_unchecked". */
void recording_json_leak_totals(struct json *json, const char *key,
                                const struct recording *recording);

/** The members that `report`, `top` and `leaks` give besides those. */
void recording_json_report(struct json *json, const struct recording *recording);
void recording_json_top(struct json *json, const struct recording *recording,
                        const struct listing *listing);
void recording_json_leaks(struct json *json, const struct recording *recording,
                          const struct listing *listing);
