#include "halo_input.h"

#include <math.h>

struct halo_source *stage_open_halo_source(const struct context *context,
                                           const struct halo_options *options,
                                           double training_dm_fraction, struct error *error)
{
    const int64_t snapshot = param_is_specified(context->settings, &options->snapshot)
                                 ? options->snapshot
                                 : HALO_DEFAULT_SNAPSHOT;
    return halo_source_open(context, options, snapshot, training_dm_fraction, error);
}

static double resolve_value(const struct context *context, const double *parsed, double stored)
{
    return isnan(stored) || param_is_specified(context->settings, parsed) ? *parsed : stored;
}

struct halo_definitions stage_resolve_halo_definitions(const struct context *context,
                                                       const struct halo_source *source,
                                                       const struct halo_definitions *parsed)
{
    const struct halo_definitions *stored = halo_source_get_stored_definitions(source);
    return (struct halo_definitions){
        .environment.side =
            resolve_value(context, &parsed->environment.side, stored->environment.side),
        .environment.min_mass =
            resolve_value(context, &parsed->environment.min_mass, stored->environment.min_mass),
        .history.major_ratio =
            resolve_value(context, &parsed->history.major_ratio, stored->history.major_ratio),
        .history.min_mass =
            resolve_value(context, &parsed->history.min_mass, stored->history.min_mass),
    };
}
