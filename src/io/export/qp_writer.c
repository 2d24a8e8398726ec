/* A qp ensemble of histograms, in HDF5: the bin edges in /meta, each row's probability density in
 * /data/pdfs, and the other columns in /ancil. */
#include "export_writer.h"

#include "galmap/core/string.h"
#include "galmap/io/hdf5_writer.h"

constexpr int FORMAT_VERSION = 1;

struct qp_writer {
    struct hdf5_writer *hdf5_writer;
    struct table schema;    /* The names are paths in the file. */
    size_t *source_indices; /* The batch's column for each of the schema's. */
    size_t pdf_index;       /* In the batch. */
    double *bin_edges;
    int64_t row_count;
};

static void qp_writer_free(struct qp_writer *writer)
{
    hdf5_writer_free(writer->hdf5_writer);
    table_free(&writer->schema);
    free(writer->source_indices);
    free(writer->bin_edges);
}

static void add_column(struct qp_writer *writer, const struct table *source, size_t index,
                       const char *path)
{
    struct quantity quantity = source->columns[index].quantity;
    quantity.name = path;
    if (index == writer->pdf_index)
        quantity.description = "Probability per unit redshift";
    writer->source_indices[writer->schema.column_count] = index;
    table_add_vector_column(&writer->schema, &quantity, source->columns[index].width);
}

static void create_schema(struct qp_writer *writer, const struct table *source)
{
    writer->source_indices = NEW(size_t, source->column_count + 1);
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = source->columns[i].quantity.name;
        AUTO_FREE char *path = string_format("ancil/%s", name);
        add_column(writer, source, i, i == writer->pdf_index ? "data/pdfs" : path);
        /* RAIL's name for the point estimate. */
        if (!strcmp(name, "redshift_mode") && !table_find_column(source, "zmode"))
            add_column(writer, source, i, "ancil/zmode");
    }
}

static void write_metadata(const struct qp_writer *qp_writer,
                           const struct export_metadata *metadata)
{
    struct hdf5_writer *writer = qp_writer->hdf5_writer;
    for (size_t i = 0; i < metadata->entry_count; i++) {
        const struct metadata_entry *entry = &metadata->entries[i];
        if (entry->type == TYPE_TEXT)
            hdf5_write_string_attribute(writer, entry->group, entry->name, entry->text);
        else if (entry->type == TYPE_INT64)
            hdf5_write_int64_attribute(writer, entry->group, entry->name, entry->integer);
        else
            hdf5_write_double_attribute(writer, entry->group, entry->name, entry->number);
    }
    const struct double_array *grid = &metadata->redshift_grid;
    hdf5_write_array(writer, "/RedshiftDistribution",
                     quantity_get(property_quantities, "slice_redshift"), grid->items,
                     ARRAY_SHAPE(grid->count));
    hdf5_write_strings(writer, "/meta", "pdf_name",
                       &(struct string_list){1, (const char *[]){"hist"}});
    hdf5_write_array(writer, "/meta", &(struct quantity){"pdf_version", TYPE_INT64}, &(int64_t){0},
                     ARRAY_SHAPE(1));
    hdf5_write_array(writer, "/meta",
                     &(struct quantity){"bins", TYPE_DOUBLE, UNIT_NONE, "Bin edges in redshift"},
                     qp_writer->bin_edges, ARRAY_SHAPE(1, grid->count + 1));
    hdf5_write_string_attribute(writer, "/data", "Description", "The distributions");
    if (qp_writer->schema.column_count > 1)
        hdf5_write_string_attribute(writer, "/ancil", "Description", "The other columns");
}

static bool write_batch(void *state, const struct selected_batch *batch, struct error *error)
{
    const struct qp_writer *writer = state;
    const size_t bin_count = batch->table.columns[writer->pdf_index].width;
    float *pdfs = batch->table.columns[writer->pdf_index].data;
    for (size_t row = 0; row < batch->table.row_count; row++)
        for (size_t bin = 0; bin < bin_count; bin++)
            pdfs[row * bin_count + bin] /=
                (float)(writer->bin_edges[bin + 1] - writer->bin_edges[bin]);
    const size_t column_count = writer->schema.column_count;
    struct column *columns = scratch_reserve(batch->scratch, column_count, sizeof *columns);
    for (size_t i = 0; i < column_count; i++) {
        columns[i] = writer->schema.columns[i];
        columns[i].data = batch->table.columns[writer->source_indices[i]].data;
    }
    return hdf5_write_batch(writer->hdf5_writer,
                            &(struct table){batch->table.row_count, column_count, columns},
                            batch->first_row, (struct range){0, writer->row_count}, error);
}

bool qp_write_export(const struct export_job *job, struct error *error)
{
    const struct double_array *grid = &job->metadata->redshift_grid;
    const struct column *pdfs = table_find_column(&job->schema, EXPORT_PDF_COLUMN);
    if (grid->count < 2 || pdfs->width != grid->count || pdfs->quantity.type != TYPE_FLOAT)
        return error_set(
            error,
            "%s: qp needs a redshift grid of at least 2 points, with one float32 of %s "
            "for each, but the input has %zu points and %zu values",
            job->path, EXPORT_PDF_COLUMN, grid->count, pdfs->width);
    AUTO_CLEANUP(qp_writer_free)
    struct qp_writer writer = {
        .hdf5_writer =
            hdf5_writer_create(job->context, job->path, "qp ensemble", FORMAT_VERSION, error),
        .pdf_index = pdfs - job->schema.columns,
        .bin_edges = NEW(double, grid->count + 1),
        .row_count = job->row_count,
    };
    if (!writer.hdf5_writer)
        return false;
    /* A slice extends halfway to each neighbour, but not beyond the grid. */
    for (size_t i = 0; i <= grid->count; i++)
        writer.bin_edges[i] =
            (grid->items[MAX(i, 1) - 1] + grid->items[MIN(i, grid->count - 1)]) / 2;
    create_schema(&writer, &job->schema);
    write_metadata(&writer, job->metadata);
    return hdf5_writer_declare_table(writer.hdf5_writer, "/", &writer.schema, job->row_count,
                                     error) &&
           row_selection_copy_rows(job->selection, job->schema.column_count, write_batch, &writer,
                                   error) &&
           hdf5_writer_commit(writer.hdf5_writer, error);
}
