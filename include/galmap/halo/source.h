/* The open files of a halo catalogue, in any format: their metadata and available columns. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/memory.h"
#include "galmap/halo/definitions.h"
#include "galmap/halo/options.h"

/* Simulation metadata, identical on all ranks. Unknown values are NaN. */
struct halo_info {
    double h;
    double box_size;      /* comoving Mpc/h */
    double redshift;      /* for merger trees read as a catalogue, set by halo_catalogue_load */
    double particle_mass; /* Msun/h */
    double omega_m, omega_b;
    double dm_fraction; /* the factor included in dm_mass */
    /* dm_mass in Msun below which halos are missing or unresolved: that of 20 particles, or the
     * minimum dm_mass if particle_mass is unknown. Set by halo_catalogue_load. */
    double resolution;
    bool is_dark_matter_only;    /* enables `match_inputs` by default */
    bool is_dm_fraction_assumed; /* a table maps another column to dm_mass without `dm_fraction` */
    bool is_synthetic;
    bool is_subset; /* `select` has removed rows, so the neighbours of the others are unknown */
};

/* The header comment that marks a text catalogue as synthetic. */
#define HALO_SYNTHETIC_LABEL "Synthetic halos from galmap mock, not from a simulation"

/* Selects the snapshot number in the file name, or else the last snapshot of the merger trees. */
constexpr int64_t HALO_DEFAULT_SNAPSHOT = -1;

struct halo_source;

/* Collective. Reads the file headers; returns nullptr on failure. `context` and `options` are
 * borrowed, and `options` must be the parsed block, not a copy. `snapshot` is the catalogue's
 * SnapNum in SubLink trees, or HALO_DEFAULT_SNAPSHOT. `training_dm_fraction` is
 * 1 - Omega_b / Omega_m of the training simulation, or NaN. */
struct halo_source *halo_source_open(const struct context *context,
                                     const struct halo_options *options, int64_t snapshot,
                                     double training_dm_fraction, struct error *error);

/* The functions below are local. */

void halo_source_close(struct halo_source *source);
DEFINE_AUTO_RELEASE(struct halo_source, halo_source_close)

const struct halo_info *halo_source_get_info(const struct halo_source *source);

/* The row count of the files: an estimate for text, and the node count for merger trees. */
int64_t halo_source_get_row_count(const struct halo_source *source);

/* The definitions stored in a features file. Fields that are not stored are NaN. */
const struct halo_definitions *halo_source_get_stored_definitions(const struct halo_source *source);

/* Returns nullptr if halo_catalogue_load can provide the column `name`, or else a phrase with the
 * cause and the remedy, which is valid until the source is closed. */
const char *halo_source_get_missing_reason(struct halo_source *source, const char *name);

static inline bool halo_source_has_column(struct halo_source *source, const char *name)
{
    return !halo_source_get_missing_reason(source, name);
}
