/* The halo-galaxy model that `train` learns and `paint` applies: the training galaxies, forests
 * over them, and linear trends that interpolate within leaves and extrapolate in mass.
 *
 * Values are stored scaled: as log10, except for magnitudes and for columns with negative values.
 * In log10, a target that is zero is -infinity. A missing value of any target is +infinity.
 */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/table.h"
#include "galmap/forest/forest.h"
#include "galmap/halo/definitions.h"
#include "galmap/kernels/paint/training_range.h"

constexpr int PAINT_MAX_INPUTS = FOREST_MAX_INPUTS - 8; /* a second stage adds up to 8 bands */
constexpr int PAINT_MAX_TARGETS = FOREST_MAX_TARGETS;
constexpr int PAINT_MODEL_FORMAT_VERSION = 2;
constexpr int PAINT_QUANTILE_COUNT = 3;
constexpr int PAINT_MAX_SNAPSHOTS = 256;

/* The input that a model of several snapshots adds. */
#define PAINT_TIME_INPUT "scale_factor"

/* The training snapshots, in the order in which they were listed. */
struct paint_snapshots {
    size_t count; /* 0 for a single snapshot */
    double redshifts[PAINT_MAX_SNAPSHOTS];
    /* If ids repeat between snapshots, source_id is id + index * source_id_stride; else this is 0.
     */
    int64_t source_id_stride;
};

/* 0.16, 0.5 and 0.84. */
extern const float paint_quantile_levels[PAINT_QUANTILE_COUNT];

struct paint_input {
    const char *name;
    struct training_range range;
    float *values; /* [training row], scaled and clamped to `range` */
};

struct paint_target {
    const char *name;
    bool is_magnitude, has_missing_values;
    bool is_user_defined; /* neither a magnitude nor in halo_targets, so its physics is unknown */
    struct training_range range;
    float *values;                  /* [training row], scaled */
    float trend[PAINT_MAX_INPUTS];  /* slope against each input; the forest predicts the residual */
    float slope_below, slope_above; /* against log10(dm_mass), outside its training range */
    /* The forest's quantile levels that correspond to paint_quantile_levels on validation rows. */
    float calibrated_levels[PAINT_QUANTILE_COUNT];
};

/* One forest, with the indices of its columns in the model. Input index model->input_count + t
 * denotes the mean of target t from the latest preceding intermediate forest. */
struct paint_forest {
    size_t input_count, target_count;
    int32_t input_indices[FOREST_MAX_INPUTS], target_indices[PAINT_MAX_TARGETS];
    bool is_linear; /* predicts linear values instead of log10, as the paper's baseline does */
    bool is_intermediate; /* its means are inputs of later forests, and are not written */
    struct forest forest;
};

/* Immutable after training or reading, except that paint_model_allgather_forests may follow. */
struct paint_model {
    struct table training_set; /* linear values, with `id` */
    size_t input_count, target_count, forest_count;
    size_t painted_target_count; /* the leading targets; the others are only intermediate */
    struct paint_input inputs[PAINT_MAX_INPUTS];
    struct paint_target targets[PAINT_MAX_TARGETS];
    struct paint_forest *forests;
    bool has_mass;
    struct training_range mass_range; /* of dm_mass, whether or not it is an input */
    bool has_trends;
    struct paint_snapshots snapshots; /* if there are any, paint through epoch.h */
    /* Format version 1 is painted as it was released: without the limits on masses, the selection
     * function, or the allowance in matching for a catalogue's own selection. */
    int format_version;
};

/* Properties of the training simulation, against which a painted catalogue is checked. Unknown
 * values are NaN. */
struct paint_training_metadata {
    struct halo_definitions definitions;
    double redshift;          /* the lowest, if there are several snapshots */
    double dm_fraction;       /* 1 - Omega_b / Omega_m */
    double resolution;        /* the minimum resolved dm_mass, in Msun */
    double box_size;          /* Mpc/h */
    double h;                 /* H0 / (100 km/s/Mpc) */
    double training_fraction; /* of the halos that passed the cuts; the rest are the test set */
    bool is_synthetic;
};

/* Local. Creates a model without forests or trends. Moves `training_set` into it. */
struct paint_model *paint_model_new(const struct context *context, struct table *training_set,
                                    const struct string_list *inputs,
                                    const struct string_list *targets);
void paint_model_free(struct paint_model *model);
DEFINE_AUTO_RELEASE(struct paint_model, paint_model_free)

/* Local. Appends a zeroed forest. The pointer is valid until the next call. */
struct paint_forest *paint_model_add_forest(struct paint_model *model);

/* Collective. Gives every rank all trees of a newly trained model, as a painter requires. */
void paint_model_allgather_forests(const struct context *context, struct paint_model *model);

/* Local. The approximate bytes of the model's forests and their predictors. */
double paint_model_estimate_memory(const struct paint_model *model);

/* Local. The nearest redshift within the range of the snapshots, of which there are at least 2. */
double paint_clamp_redshift(const struct paint_snapshots *snapshots, double redshift);

/* Local. Whether a painted catalogue has a column `name` that is not a target's. */
bool paint_is_reserved_name(const char *name);

/* Local. Whether `name` is `target`, or the column of its mean or of one of its quantiles. */
bool paint_is_estimate_name(const char *name, const char *target);

/* Local. The id of each training row's galaxy. */
static inline const int64_t *paint_model_get_source_ids(const struct paint_model *model)
{
    const int64_t *ids = table_get_int64s(&model->training_set, "source_id");
    return ids ? ids : table_get_int64s(&model->training_set, "id");
}

static inline bool paint_is_time_input(const struct paint_model *model, const char *name)
{
    return model->snapshots.count > 0 && !strcmp(name, PAINT_TIME_INPUT);
}

static inline bool paint_is_magnitude(const char *column_name)
{
    return !strncmp(column_name, "mag_", 4);
}
