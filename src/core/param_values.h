/* Conversion of YAML values to the types of the parameter schema. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/core/yaml_document.h"

/* Converts a parameter that is not a block. A null `node` sets the type's unset value. The error
 * has no location. `pool` owns any allocated lists and strings. */
bool param_convert_value(struct memory_pool *pool, const struct param *param,
                         const struct yaml_value *node, void *field, struct error *error);

/* The size of the parameter's field, in bytes. */
size_t param_get_size(const struct param *param);
