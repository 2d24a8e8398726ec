/* The host columns: for each halo, the heaviest halo whose virial radius contains it. */
#pragma once

#include "galmap/halo/catalogue.h"

/* Collective. Adds the host columns `names` to a catalogue that is in the order of its domain. */
void hosts_add_columns(const struct context *context, struct halo_catalogue *catalogue,
                       const struct string_list *names);
