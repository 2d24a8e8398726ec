#include "galmap/sed/galaxy_reader.h"

#include <float.h>
#include <stdio.h>

#include "galmap/core/hash_partition.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"

/* The table is read in blocks of this many rows, which fit in a core's cache. */
constexpr int64_t BLOCK_ROW_COUNT = 1 << 13;
constexpr int64_t WORDS_PER_BLOCK = BLOCK_ROW_COUNT / 64;

/* A pass checks for a stop request after this many blocks for each thread: a few seconds. */
constexpr int64_t BLOCKS_PER_STOP_CHECK = 1 << 12;

/* In Msun. A table whose largest stellar mass is lower has logarithms or another unit. */
constexpr double MIN_LARGEST_MASS = 1e4;
constexpr float MAX_STELLAR_MASS = 1e16f;

static const char *const key_columns[] = {"halo_id", "replica", "snapshot"};
constexpr size_t KEY_COLUMN_COUNT = COUNT_OF(key_columns);

struct galaxy_reader {
    const struct context *context;
    struct galaxy_reader_config config;
    /* The table's name for each input column and then each copied one; nullptr if it is absent. */
    const char **table_names;
    size_t column_count;

    struct range table_rows; /* this rank's */
    int64_t block_count;
    uint64_t *selection;    /* [block][word], one bit for each row */
    int64_t *block_offsets; /* [block + 1], the output row of each block's first selected row */
    int64_t selected_count;
};

static const struct column *get_schema_column(const struct galaxy_reader *reader, size_t index)
{
    const struct table *inputs = reader->config.input_schema;
    return index < inputs->column_count
               ? &inputs->columns[index]
               : &reader->config.copied_schema->columns[index - inputs->column_count];
}

struct galaxy_reader *galaxy_reader_new(const struct context *context,
                                        const struct galaxy_reader_config *config)
{
    struct galaxy_reader *reader = NEW(struct galaxy_reader, 1);
    const size_t column_count =
        config->input_schema->column_count + config->copied_schema->column_count;
    const struct range rows =
        comm_get_local_range(context->comm, table_reader_get_row_count(config->table));
    const int64_t block_count = (rows.count + BLOCK_ROW_COUNT - 1) / BLOCK_ROW_COUNT;
    *reader = (struct galaxy_reader){
        .context = context,
        .config = *config,
        .table_names = NEW_ZEROED(const char *, column_count),
        .column_count = column_count,
        .table_rows = rows,
        .block_count = block_count,
        .selection = NEW_ZEROED(uint64_t, block_count * WORDS_PER_BLOCK),
        .block_offsets = NEW_ZEROED(int64_t, block_count + 1),
    };
    for (size_t c = isnan(config->redshift) ? SURVEY_INPUT_REDSHIFT : SURVEY_INPUT_STELLAR_MASS;
         c < column_count; c++) {
        const char *name = get_schema_column(reader, c)->quantity.name;
        reader->table_names[c] = table_reader_has_column(config->table, name) ? name : nullptr;
    }
    const char **observed = &reader->table_names[SURVEY_INPUT_REDSHIFT];
    const char **cosmological = &reader->table_names[SURVEY_INPUT_COSMOLOGICAL_REDSHIFT];
    *observed = *observed ? *observed : *cosmological;
    *cosmological = *cosmological ? *cosmological : *observed;
    return reader;
}

void galaxy_reader_free(struct galaxy_reader *reader)
{
    if (!reader)
        return;
    free(reader->table_names);
    free(reader->selection);
    free(reader->block_offsets);
    free(reader);
}

/* One thread's state. Its arrays hold one block. */
struct galaxy_cursor {
    const struct galaxy_reader *reader;
    struct table_cursor *table;
    struct table block; /* the input columns, then the copied ones */
    int64_t *key_values[KEY_COLUMN_COUNT];
    struct column_request *requests;
    void **destinations; /* [column] */
};

static void *create_cursor(const void *source)
{
    const struct galaxy_reader *reader = source;
    struct galaxy_cursor *cursor = NEW(struct galaxy_cursor, 1);
    *cursor = (struct galaxy_cursor){
        .reader = reader,
        .table = table_cursor_new(reader->config.table),
        .block = {.row_count = BLOCK_ROW_COUNT},
        .requests = NEW(struct column_request, reader->column_count + KEY_COLUMN_COUNT),
        .destinations = NEW(void *, reader->column_count),
    };
    for (size_t c = 0; c < reader->column_count; c++) {
        /* A column may be both an input and copied, but a table's names are distinct. */
        struct quantity quantity = get_schema_column(reader, c)->quantity;
        char name[32];
        snprintf(name, sizeof name, "%zu", c);
        quantity.name = name;
        table_add_column(&cursor->block, &quantity);
    }
    for (size_t i = 0; i < KEY_COLUMN_COUNT; i++)
        cursor->key_values[i] = NEW(int64_t, BLOCK_ROW_COUNT);
    return cursor;
}

static void free_cursor(void *pointer)
{
    struct galaxy_cursor *cursor = pointer;
    table_cursor_free(cursor->table);
    table_free(&cursor->block);
    for (size_t i = 0; i < KEY_COLUMN_COUNT; i++)
        free(cursor->key_values[i]);
    free(cursor->requests);
    free(cursor->destinations);
    free(cursor);
}

static void fill_absent_column(const struct galaxy_reader *reader, size_t column, struct range rows,
                               void *data)
{
    const float value = column < SURVEY_INPUT_STELLAR_MASS ? (float)reader->config.redshift : NAN;
    if (column == reader->config.input_schema->column_count)
        for (int64_t i = 0; i < rows.count; i++)
            ((int64_t *)data)[i] = rows.first + i;
    else
        for (int64_t i = 0; i < rows.count; i++)
            ((float *)data)[i] = value;
}

/* Reads at most a block of the table into cursor->destinations, for the columns below
 * `column_count`. The random keys are set only if those include `id`. */
static bool read_rows(struct galaxy_cursor *cursor, struct range rows, size_t column_count,
                      struct error *error)
{
    const struct galaxy_reader *reader = cursor->reader;
    const size_t id_column = reader->config.input_schema->column_count;
    struct column_request *request = cursor->requests;
    for (size_t c = SURVEY_INPUT_REDSHIFT; c < column_count; c++)
        if (reader->table_names[c])
            *request++ = (struct column_request){reader->table_names[c],
                                                 cursor->block.columns[c].quantity.type,
                                                 cursor->destinations[c]};
        else
            fill_absent_column(reader, c, rows, cursor->destinations[c]);
    const bool has_keys = column_count > id_column;
    for (size_t i = 0; has_keys && reader->config.is_lightcone && i < KEY_COLUMN_COUNT; i++)
        *request++ = (struct column_request){key_columns[i], TYPE_INT64, cursor->key_values[i]};
    if (!table_cursor_read_rows(cursor->table, rows, cursor->requests, request - cursor->requests,
                                error))
        return false;

    int64_t *keys = cursor->destinations[SURVEY_INPUT_RANDOM_KEY];
    int64_t *const *values = cursor->key_values;
    if (has_keys && reader->config.is_lightcone)
        for (int64_t i = 0; i < rows.count; i++)
            keys[i] =
                (int64_t)(values[0][i] ^ hash_id((int64_t)(hash_id(values[1][i]) + values[2][i])));
    else if (has_keys)
        memcpy(keys, cursor->destinations[id_column], rows.count * sizeof *keys);
    return true;
}

/* As read_rows, into cursor->block. */
static bool read_block_rows(struct galaxy_cursor *cursor, struct range rows, size_t column_count,
                            struct error *error)
{
    for (size_t c = 0; c < column_count; c++)
        cursor->destinations[c] = cursor->block.columns[c].data;
    return read_rows(cursor, rows, column_count, error);
}

static struct range get_block_rows(const struct galaxy_reader *reader, int64_t block)
{
    const int64_t offset = block * BLOCK_ROW_COUNT;
    return (struct range){reader->table_rows.first + offset,
                          MIN(BLOCK_ROW_COUNT, reader->table_rows.count - offset)};
}

/* What a pass finds in the selected rows. The ranks' values combine by their maxima. */
struct pass_summary {
    double negated_min_redshift, max_redshift, max_stellar_mass, negated_failed_block;
};

/* Sets is_selected[row] for one block of the table. */
typedef bool block_selector(struct galaxy_cursor *cursor, struct range rows, const void *argument,
                            bool *is_selected, struct pass_summary *summary, struct error *error);

static void store_selection(struct galaxy_reader *reader, int64_t block, const bool *is_selected)
{
    int64_t count = 0;
    for (int64_t word = 0; word < WORDS_PER_BLOCK; word++) {
        uint64_t bits = 0;
        for (int bit = 0; bit < 64; bit++)
            bits |= (uint64_t)is_selected[64 * word + bit] << bit;
        reader->selection[block * WORDS_PER_BLOCK + word] = bits;
        count += __builtin_popcountll(bits);
    }
    reader->block_offsets[block + 1] = count;
}

/* Local and threaded. Keeps the error of the earliest block that fails. */
static void select_blocks(struct galaxy_reader *reader, struct range blocks,
                          block_selector *selector, const void *argument,
                          struct pass_summary *summary, struct error *error)
{
#pragma omp parallel num_threads(reader->context->thread_count)
    {
        struct galaxy_cursor *cursor = create_cursor(reader);
        struct pass_summary local = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
        struct error local_error = {};
#pragma omp for schedule(monotonic : dynamic)
        for (int64_t block = blocks.first; block < blocks.first + blocks.count; block++) {
            bool is_selected[BLOCK_ROW_COUNT] = {};
            if (local_error.status)
                continue;
            if (selector(cursor, get_block_rows(reader, block), argument, is_selected, &local,
                         &local_error))
                store_selection(reader, block, is_selected);
            else
                local.negated_failed_block = -(double)block;
        }
#pragma omp critical(galaxy_reader_summary)
        {
            if (local.negated_failed_block > summary->negated_failed_block)
                *error = local_error;
            for (size_t i = 0; i < sizeof local / sizeof(double); i++)
                ((double *)summary)[i] = fmax(((double *)summary)[i], ((double *)&local)[i]);
        }
        free_cursor(cursor);
    }
}

static bool run_selection_pass(struct galaxy_reader *reader, block_selector *selector,
                               const void *argument, struct pass_summary *summary,
                               struct error *error)
{
    const struct context *context = reader->context;
    *summary = (struct pass_summary){-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (int64_t first = 0;;) {
        const struct range blocks = {
            first, MIN(BLOCKS_PER_STOP_CHECK * context->thread_count, reader->block_count - first)};
        select_blocks(reader, blocks, selector, argument, summary, error);
        if (!comm_check_error(context->comm, error))
            return false;
        first += blocks.count;
        if (comm_allreduce_sum(context->comm, reader->block_count - first) == 0)
            break;
        AUTO_FREE char *reason = stop_monitor_get_reason(context, 0);
        if (reason)
            return error_set_checkpoint(
                error, "stopped while selecting galaxies, because %s; continue with --resume",
                reason);
    }
    comm_allreduce_max_array(context->comm, (double *)summary, sizeof *summary / sizeof(double));

    int64_t *offsets = reader->block_offsets, local_count = 0;
    for (int64_t block = 0; block < reader->block_count; block++)
        local_count += offsets[block + 1];
    offsets[0] = comm_exscan_sum(context->comm, local_count);
    for (int64_t block = 0; block < reader->block_count; block++)
        offsets[block + 1] += offsets[block];
    reader->selected_count = comm_allreduce_sum(context->comm, local_count);
    return true;
}

static bool set_row_error(const struct galaxy_reader *reader, int64_t row, float mass,
                          float redshift, float cosmological_redshift,
                          const struct redshift_limits *limits, struct error *error)
{
    if (!(mass >= 0 && mass <= MAX_STELLAR_MASS))
        error_set(error, "stellar_mass is %g, but must be from 0 to %g Msun", mass,
                  MAX_STELLAR_MASS);
    else if (!value_range_contains(limits->observed, redshift))
        error_set(error,
                  "the redshift is %g, but the library serves only %.4g to %.4g; widen "
                  "library.redshift",
                  redshift, limits->observed.min, limits->observed.max);
    else
        error_set(error,
                  "the cosmological redshift is %g, but the library serves only %.4g to %.4g%s",
                  cosmological_redshift, limits->cosmological.min, limits->cosmological.max,
                  cosmological_redshift >= 0 ? "; widen library.redshift" : "");
    return error_add_prefix(error, "%s, row %lld", reader->config.path, (long long)row + 1);
}

static bool select_galaxies(struct galaxy_cursor *cursor, struct range rows, const void *argument,
                            bool *is_selected, struct pass_summary *summary, struct error *error)
{
    if (!read_block_rows(cursor, rows, SURVEY_INPUT_STELLAR_MASS + 1, error))
        return false;
    const struct redshift_limits *limits = argument;
    const float *observed = cursor->destinations[SURVEY_INPUT_REDSHIFT];
    const float *cosmological = cursor->destinations[SURVEY_INPUT_COSMOLOGICAL_REDSHIFT];
    const float *masses = cursor->destinations[SURVEY_INPUT_STELLAR_MASS];
    float min_redshift = INFINITY, max_redshift = -INFINITY, max_mass = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        if (fabsf(masses[i]) < FLT_MIN || isnan(masses[i]))
            continue;
        if (!(masses[i] > 0 && masses[i] <= MAX_STELLAR_MASS &&
              value_range_contains(limits->observed, observed[i]) &&
              value_range_contains(limits->cosmological, cosmological[i])))
            return set_row_error(cursor->reader, rows.first + i, masses[i], observed[i],
                                 cosmological[i], limits, error);
        is_selected[i] = true;
        min_redshift = MIN(min_redshift, MIN(observed[i], cosmological[i]));
        max_redshift = MAX(max_redshift, MAX(observed[i], cosmological[i]));
        max_mass = MAX(max_mass, masses[i]);
    }
    summary->negated_min_redshift = fmax(summary->negated_min_redshift, -min_redshift);
    summary->max_redshift = fmax(summary->max_redshift, max_redshift);
    summary->max_stellar_mass = fmax(summary->max_stellar_mass, max_mass);
    return true;
}

bool galaxy_reader_select_galaxies(struct galaxy_reader *reader,
                                   const struct redshift_limits *limits,
                                   struct value_range *redshifts, struct error *error)
{
    struct pass_summary summary;
    if (!run_selection_pass(reader, select_galaxies, limits, &summary, error))
        return false;
    if (reader->selected_count == 0) {
        redshifts->min = redshifts->max = limits->cosmological.min;
        return true;
    }
    *redshifts = (struct value_range){-summary.negated_min_redshift, summary.max_redshift};
    return summary.max_stellar_mass >= MIN_LARGEST_MASS ||
           error_set(error,
                     "%s: the largest stellar_mass is %g; the column must be in Msun, and not a "
                     "logarithm",
                     reader->config.path, summary.max_stellar_mass);
}

static bool select_detections(struct galaxy_cursor *cursor, struct range rows, const void *survey,
                              bool *is_selected, struct pass_summary *, struct error *error)
{
    const size_t input_count = cursor->reader->config.input_schema->column_count;
    if (!read_block_rows(cursor, rows, input_count + 1, error))
        return false;
    float *masses = cursor->destinations[SURVEY_INPUT_STELLAR_MASS];
    float *observed = cursor->destinations[SURVEY_INPUT_REDSHIFT];
    float *cosmological = cursor->destinations[SURVEY_INPUT_COSMOLOGICAL_REDSHIFT];
    int64_t valid_row = -1;
    for (int64_t i = 0; i < rows.count; i++)
        if ((is_selected[i] = masses[i] >= FLT_MIN))
            valid_row = i;
    if (valid_row < 0)
        return true;
    /* The kernel needs valid values in the rows without stars too. */
    for (int64_t i = 0; i < rows.count; i++)
        if (!is_selected[i]) {
            masses[i] = masses[valid_row];
            observed[i] = observed[valid_row];
            cosmological[i] = cosmological[valid_row];
        }
    survey_apply_magnitude_limits(
        survey, &(struct table){(size_t)rows.count, input_count, cursor->block.columns},
        is_selected);
    return true;
}

bool galaxy_reader_apply_magnitude_limits(struct galaxy_reader *reader, const struct survey *survey,
                                          struct error *error)
{
    return run_selection_pass(reader, select_detections, survey, &(struct pass_summary){}, error);
}

int64_t galaxy_reader_get_selected_count(const struct galaxy_reader *reader)
{
    return reader->selected_count;
}

struct range galaxy_reader_get_local_rows(const struct galaxy_reader *reader)
{
    const int64_t *offsets = reader->block_offsets;
    return (struct range){offsets[0], offsets[reader->block_count] - offsets[0]};
}

/* Fills indices[] with the positions of the block's selected rows. */
static void list_selected_rows(const struct galaxy_reader *reader, int64_t block, int32_t *indices)
{
    for (int32_t word = 0; word < WORDS_PER_BLOCK; word++)
        for (uint64_t bits = reader->selection[block * WORDS_PER_BLOCK + word]; bits;
             bits &= bits - 1)
            *indices++ = 64 * word + __builtin_ctzll(bits);
}

/* The address of a row in the batch's input or copied column with this index. */
static void *locate_value(const struct galaxy_reader *reader, const struct batch *batch,
                          size_t index, int64_t row)
{
    const struct column *column =
        index < batch->inputs.column_count
            ? &batch->inputs.columns[index]
            : table_find_column(batch->outputs, get_schema_column(reader, index)->quantity.name);
    return (char *)column->data + (row - batch->rows.first) * column_get_row_size(column);
}

/* Fills the batch's `rows`, all of which come from one block. */
static bool read_selected_rows(struct galaxy_cursor *cursor, int64_t block, struct range rows,
                               struct batch *batch, struct error *error)
{
    const struct galaxy_reader *reader = cursor->reader;
    int32_t block_indices[BLOCK_ROW_COUNT];
    list_selected_rows(reader, block, block_indices);
    const int32_t *indices = block_indices + (rows.first - reader->block_offsets[block]);
    const struct range span = {get_block_rows(reader, block).first + indices[0],
                               indices[rows.count - 1] - indices[0] + 1};
    if (span.count == rows.count) {
        for (size_t c = 0; c < reader->column_count; c++)
            cursor->destinations[c] = locate_value(reader, batch, c, rows.first);
        return read_rows(cursor, span, reader->column_count, error);
    }
    if (!read_block_rows(cursor, span, reader->column_count, error))
        return false;
    for (size_t c = 0; c < reader->column_count; c++) {
        const size_t size = column_get_row_size(&cursor->block.columns[c]);
        const char *source = cursor->destinations[c];
        char *destination = locate_value(reader, batch, c, rows.first);
        for (int64_t i = 0; i < rows.count; i++)
            copy_value(destination + i * size, source + (indices[i] - indices[0]) * size, size);
    }
    return true;
}

static bool read_batch(void *pointer, struct batch *batch, struct error *error)
{
    struct galaxy_cursor *cursor = pointer;
    const int64_t *offsets = cursor->reader->block_offsets;
    const int64_t end = batch->rows.first + batch->rows.count;
    for (int64_t row = batch->rows.first; row < end;) {
        const int64_t block = range_find_owner(offsets, (int)cursor->reader->block_count, row);
        const struct range rows = {row, MIN(end, offsets[block + 1]) - row};
        if (batch_is_cancelled(batch) || !read_selected_rows(cursor, block, rows, batch, error))
            return false;
        row += rows.count;
    }
    return true;
}

const struct batch_source galaxy_reader_source = {create_cursor, read_batch, free_cursor};
