/* Checks that each input has the same definition in the painted and the training catalogue. */
#include "paint.h"

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/paint/training_set.h"

constexpr double REDSHIFT_TOLERANCE = 0.1; /* in ln(1 + z) */

static bool check_redshift(const struct paint_task *task, double redshift, double training_redshift,
                           struct error *error)
{
    const struct paint_snapshots *snapshots = &task->model->snapshots;
    if (snapshots->count > 0 && !isnan(redshift))
        training_redshift = paint_clamp_redshift(snapshots, redshift);
    if (task->options->allow_redshift_mismatch ||
        !(fabs(log1p(redshift) - log1p(training_redshift)) > REDSHIFT_TOLERANCE))
        return true;
    AUTO_FREE char *range = string_format("%.2f", fmax(task->metadata->redshift, 0));
    if (snapshots->count > 0)
        string_append(&range, " to %.2f", paint_clamp_redshift(snapshots, INFINITY));
    return error_set(error,
                     "%s: the halos are at redshift %.2f but %s was trained at redshift %s; "
                     "retrain on a snapshot near %.2f, or set paint.allow_redshift_mismatch",
                     task->halos->path.items[0], fmax(redshift, 0), task->options->forest, range,
                     fmax(redshift, 0));
}

static bool require_series_redshift(const struct context *context, const struct paint_task *task,
                                    double redshift, struct error *error)
{
    return !isnan(redshift) ||
           (task->model->snapshots.count == 0 && task->options->halos.count == 1) ||
           param_set_error(context->settings, &task->halos->redshift, error,
                           "%s states no redshift, which several snapshots need; specify it",
                           task->halos->path.items[0]);
}

/* The main sequence is near 1.5e-10 per year at redshift 0, and 4e-10 at redshift 1. */
static bool check_training_epoch(const struct paint_task *task, struct error *error)
{
    const double max_ssfr = 3e-10;
    const double ssfr = paint_measure_main_sequence(&task->model->training_set);
    return !(ssfr > max_ssfr) ||
           error_set(error,
                     "%s: its training halos state no redshift, and do not seem to be at 0 like "
                     "%s: their median sfr / stellar_mass is %.2g per year; specify "
                     "train.halos.redshift and retrain",
                     task->options->forest, task->halos->path.items[0], ssfr);
}

/* As check_redshift, with 0 for an unknown redshift. */
static bool check_assumed_redshift(const struct context *context, const struct paint_task *task,
                                   double redshift, struct error *error)
{
    const double training_redshift = task->metadata->redshift;
    if (!require_series_redshift(context, task, redshift, error))
        return false;
    if (task->options->allow_redshift_mismatch)
        return true;
    const char *keys = !isnan(redshift) ? "train.halos.redshift"
                       : !isnan(training_redshift)
                           ? "paint.halos.redshift"
                           : "train.halos.redshift and paint.halos.redshift";
    const bool is_assumed = isnan(redshift) || isnan(training_redshift);
    if (!check_redshift(task, fmax(redshift, 0), fmax(training_redshift, 0), error))
        return is_assumed
                   ? error_add_prefix(error, "%s is not specified, and is taken to be 0", keys)
                   : false;
    if (!isnan(redshift) && isnan(training_redshift) && task->model->format_version > 1 &&
        !check_training_epoch(task, error))
        return false;
    if (is_assumed)
        log_warning(context,
                    "an unknown redshift is taken to be 0, but a forest is valid only near the "
                    "redshift of its training run; specify %s",
                    keys);
    return true;
}

bool paint_check_source(const struct context *context, const struct paint_task *task,
                        struct halo_source *source, struct error *error)
{
    const struct paint_options *options = task->options;
    const struct paint_model *model = task->model;
    const char *path = task->halos->path.items[0];
    const struct halo_info *info = halo_source_get_info(source);
    /* Merger trees give their redshift only when they are read. */
    if ((task->halos->format == HALO_FORMAT_TABLE &&
         !require_series_redshift(context, task, info->redshift, error)) ||
        !check_redshift(task, info->redshift, task->metadata->redshift, error))
        return false;
    for (size_t i = 0; i < model->input_count; i++) {
        const char *name = model->inputs[i].name,
                   *reason = halo_source_get_missing_reason(source, name);
        if (reason && !paint_is_time_input(model, name))
            return error_set(error,
                             "%s: cannot provide %s, an input of %s (%s); alternatively, retrain "
                             "without %s in train.inputs",
                             path, name, options->forest, reason, name);
    }
    for (size_t i = 0; i < options->carry.count; i++) {
        const char *name = options->carry.items[i],
                   *reason = halo_source_get_missing_reason(source, name);
        if (reason)
            return param_set_error(context->settings, &options->carry, error,
                                   "%s cannot provide %s: %s", path, name, reason);
        bool is_painted = !strcmp(name, "source_id") || paint_is_time_input(model, name);
        for (size_t t = 0; t < model->painted_target_count; t++)
            is_painted |= paint_is_estimate_name(name, model->targets[t].name);
        if (is_painted)
            return param_set_error(context->settings, &options->carry, error,
                                   "%s is the name of a painted column; rename it in halos.columns",
                                   name);
    }
    if (info->is_dm_fraction_assumed)
        return error_set(error,
                         "%s: it is unknown whether the column mapped to dm_mass includes the "
                         "baryon fraction; set "
                         "paint.halos.dm_fraction to 1 - Omega_b/Omega_m (0.843 for Planck) for a "
                         "dark-matter-only run, or to 1 for a hydrodynamic one",
                         path);
    return true;
}

/* Checks that a catalogue with `resolution` resolves the halos above `min_mass` that the input
 * counts. Masses are in Msun, and `block_name` is the block of `train` that sets `min_mass`. */
static bool check_resolution(const struct paint_task *task, const char *input_name,
                             const char *block_name, double min_mass, double resolution,
                             struct error *error)
{
    const struct paint_training_metadata *metadata = task->metadata;
    /* A catalogue cut at min_mass starts slightly above it. If the training catalogue did not
     * resolve min_mass either, a similar resolution suffices. */
    const double max_resolution =
        metadata->resolution > min_mass ? 1.5 * metadata->resolution : 1.1 * min_mass;
    if (resolution > max_resolution)
        return error_set(
            error,
            "%s: resolves halos only above %.3g Msun, but %s counts them down to %.3g "
            "Msun for %s; retrain with train.%s.min_mass: %.2g or more, or without the %s inputs",
            task->halos->path.items[0], resolution, task->options->forest, min_mass, input_name,
            block_name, 1.05 * resolution, block_name);
    return true;
}

bool paint_check_catalogue(const struct context *context, const struct paint_task *task,
                           const struct halo_catalogue *catalogue, struct error *error)
{
    if (!check_assumed_redshift(context, task, catalogue->info.redshift, error))
        return false;
    const struct paint_model *model = task->model;
    const struct halo_definitions *definitions = &task->metadata->definitions;
    const double resolution = catalogue->info.resolution;
    const double min_neighbour_mass =
        fmax(resolution, paint_find_min_halo_mass(context, &catalogue->halos));
    for (size_t i = 0; i < model->input_count; i++) {
        const char *name = model->inputs[i].name;
        const enum halo_column_kind kind = halo_get_column_kind(name);
        if (kind == HALO_COLUMN_ENVIRONMENT &&
            !check_resolution(task, name, "environment", definitions->environment.min_mass,
                              min_neighbour_mass, error))
            return false;
        if (kind == HALO_COLUMN_MERGERS &&
            !check_resolution(task, name, "history", definitions->history.min_mass, resolution,
                              error))
            return false;
    }
    return true;
}
