/* The options of the `train` stage, and its input catalogues. */
#pragma once

#include "galmap/halo/match.h"
#include "galmap/paint/study.h"

struct train_options {
    struct block_list halos;   /* of struct halo_options */
    struct block_list matches; /* of struct halo_match_options: none, or one for each of `halos` */
    struct string_list inputs, further_inputs, targets, bands;
    struct halo_definitions definitions;
    enum paint_method_id method;
    int64_t tree_count, min_leaf_size;
    double test_fraction;
    struct string_list studies;
    struct block_list snapshots;
    const char *output;
};

/* The open catalogues of one entry of train.halos. */
struct training_snapshot {
    const struct halo_options *options;
    const struct halo_match_options *match; /* or nullptr */
    struct halo_source *galaxies;
    struct halo_source *halos; /* equal to `galaxies` unless there is a match table */
};

/* The open training catalogues, and the columns selected from them. Initialise with {}. */
struct training_source {
    size_t snapshot_count;
    struct training_snapshot *snapshots;
    struct paint_training_config config;
    size_t candidate_input_count; /* the last inputs, which are kept only if they lower the error */
};

/* Local. */
void training_source_free(struct training_source *source);

/* The functions below are collective. The caller frees their results, also on failure. */

/* Opens the catalogues and selects the columns. `painted_halos` are the `halos` blocks that the
 * same job paints, or nullptr. */
bool training_source_open(const struct context *context, const struct train_options *options,
                          const struct block_list *painted_halos, struct training_source *source,
                          struct error *error);

/* Gives every rank all rows that pass the method's cuts, and closes the catalogues. */
bool training_source_load_halos(const struct context *context, const struct train_options *options,
                                struct training_source *source, struct table *halos,
                                struct paint_training_metadata *metadata, struct error *error);

/* Loads entry `index` of options->snapshots likewise, with the baseline's inputs. */
bool training_source_load_snapshot(const struct context *context,
                                   const struct train_options *options,
                                   const struct paint_training_config *config, size_t index,
                                   struct paint_snapshot_table *result, struct error *error);
