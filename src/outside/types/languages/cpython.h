/* CPython's objects, each of which points to its class, and the entries of its dicts. */
#pragma once

#include "types/shape.h"

/** Whether @type is `PyObject`, or begins with it. */
bool cpython_is_object(struct type *type);

/** For a pointer to such a type: gives it the struct of the object's class, if there is an object.
 *  What lies before the object in its block is the collector's, so the pointer owns the block. */
void cpython_find_object(struct walk *walk, struct pointer *pointer);

/** Adds the slot for the keys and values of a dict, and none for a list of spare objects. False for
 * any other type. */
bool cpython_add(struct value_place place);
