/* What the reader and the writer of a forest file share. */
#pragma once

#include "galmap/paint/model.h"

constexpr char MODEL_FILE_KIND[] = "forest";

/* The attributes that store the doubles of struct paint_training_metadata. */
#define METADATA_OFFSET(field) offsetof(struct paint_training_metadata, field)
static const struct metadata_attribute {
    const char *group, *name;
    size_t offset;
} metadata_attributes[] = {
    {"/Header", "Redshift", METADATA_OFFSET(redshift)},
    {"/Header", "DarkMatterFraction", METADATA_OFFSET(dm_fraction)},
    {"/Header", "Resolution", METADATA_OFFSET(resolution)},
    {"/Header", "BoxSize", METADATA_OFFSET(box_size)},
    {"/Header", "HubbleParam", METADATA_OFFSET(h)},
    {"/Header", "TrainingShare", METADATA_OFFSET(training_fraction)},
    {"/Definitions", "EnvironmentSide", METADATA_OFFSET(definitions.environment.side)},
    {"/Definitions", "EnvironmentMinMass", METADATA_OFFSET(definitions.environment.min_mass)},
    {"/Definitions", "HistoryMajorRatio", METADATA_OFFSET(definitions.history.major_ratio)},
    {"/Definitions", "HistoryMinMass", METADATA_OFFSET(definitions.history.min_mass)},
};

/* The names of the model's inputs, then of its targets, as a forest's input_indices number them. */
struct feature_names {
    const char *items[PAINT_MAX_INPUTS + PAINT_MAX_TARGETS];
};

static inline struct feature_names list_feature_names(const struct paint_model *model)
{
    struct feature_names names = {};
    for (size_t i = 0; i < model->input_count; i++)
        names.items[i] = model->inputs[i].name;
    for (size_t t = 0; t < model->target_count; t++)
        names.items[model->input_count + t] = model->targets[t].name;
    return names;
}
