/* The fit of one catalogue with one or more maps in a single pass: their models, output tables and
 * accumulated statistics. */
#pragma once

#include "galmap/core/table.h"
#include "galmap/fit/batch.h"
#include "galmap/fit/cell_prior.h"
#include "galmap/fit/cell_selection.h"
#include "galmap/photometry/comparison.h"
#include "galmap/photometry/reader.h"

/* The Kind and FormatVersion of the output files. */
#define FIT_CATALOGUE_KIND "catalogue of properties"
constexpr int FIT_CATALOGUE_FORMAT_VERSION = 1;

constexpr int FIT_MAX_MAPS = 256;
constexpr int FIT_MAX_POSTERIOR_IDS = 10000;

struct fit_map_options {
    const char *map_path;
    const char *output_path;
    const char *calibration_path;            /* optional; the stage applies it */
    struct fit_prior_options *prior;         /* optional */
    struct fit_selection_options *selection; /* optional */
};

/* Everything that it points to is borrowed by the campaign. */
struct fit_campaign_config {
    struct fit_config fit;
    size_t map_count;
    const struct fit_map_options *maps[FIT_MAX_MAPS];
    const struct comparison_options *comparison; /* optional */
    struct string_list posterior_ids;            /* the galaxies to write to /Details */
};

/* One map's part of a campaign. */
struct map_fit {
    const struct fit_map_options *options;
    struct som_map map;
    float *cell_prior;
    uint8_t *cell_selection; /* nullptr without a `select` block */
    struct template_index *index;
    struct fit_model *model;
    struct fit_band_mapping band_mapping;
    /* With a calibration and free redshifts: the fit that replaces rows with FIT_FLAG_UNCALIBRATED.
     * Only its index, model and band_mapping are set. */
    struct map_fit *fallback;
    struct comparison *comparison;
    /* In `accumulators`. */
    size_t statistics_offset, diagnostics_offset, comparison_offset, mass_comparison_offset;
};

struct fit_campaign {
    const struct context *context;
    size_t map_count;
    struct map_fit *map_fits; /* [map] */
    struct table *tables;     /* [map], the output columns, without rows */

    /* The union of the maps' bands, in the order that input batches must have. */
    struct string_list band_names;
    double *milky_way; /* [band], Galactic extinction per unit E(B-V), mag */

    struct string_list posterior_names; /* the ids as specified */
    struct int64_array posterior_ids;   /* their keys, ascending and distinct */
    int64_t *accumulators;              /* those of posterior_ids come first */
    size_t accumulator_count;
    size_t band_counts_offset, unbuilt_row_count_offset; /* in `accumulators` */

    /* Set by fit_campaign_prepare_pass. */
    const struct photometry_reader *reader;
    struct table input_schema;
    struct string_list source_columns;
    struct fit_campaign_gpu *gpu; /* nullptr to fit on the CPU */
};

/* Collective. Loads the maps and creates their models. Returns nullptr on failure. */
struct fit_campaign *fit_campaign_new(const struct context *context,
                                      const struct fit_campaign_config *config,
                                      struct error *error);

/* Collective. Accepts nullptr. */
void fit_campaign_free(struct fit_campaign *campaign);
DEFINE_AUTO_RELEASE(struct fit_campaign, fit_campaign_free);

/* Local. The maximum number of rows in a batch. */
int64_t fit_campaign_get_batch_row_count(const struct fit_campaign *campaign);

/* Local. The bytes per rank that processing `batch_count` batches at once can add to those in use.
 */
double fit_campaign_estimate_memory(const struct fit_campaign *campaign, int batch_count);

/* Local. The bytes that one galaxy takes in all outputs together. */
size_t fit_campaign_get_output_row_size(const struct fit_campaign *campaign);
