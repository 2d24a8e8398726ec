/* Subfind group catalogues, as written by AREPO (IllustrisTNG, CAMELS) and GADGET-4. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "../transforms.h"
#include "formats.h"
#include "galmap/core/log.h"
#include "galmap/io/h5.h"
#include "galmap/io/table_reader.h"
#include "galmap/parallel/comm.h"

enum particle_type {
    PARTICLE_GAS = 0,
    PARTICLE_DARK_MATTER = 1,
    PARTICLE_STAR = 4,
};

/* The index of the first magnitude in halo_targets, which has the bands in Subfind's order. */
constexpr int FIRST_MAGNITUDE_TARGET = 5;
constexpr int SAMPLE_ROW_COUNT = 1024;

/* Rounded as in the simulation codes. */
constexpr double KPC_IN_CM = 3.085678e21;
constexpr double MSUN_IN_G = 1.989e33;

struct chunk_header {
    int64_t subhalo_count, total_subhalo_count, file_count;
    double redshift, box_size, h, omega_m, omega_b;
    double length_unit_cm, mass_unit_g, velocity_unit_cm_per_s;
};

/* AREPO stores these attributes in /Header, and GADGET-4 in /Parameters. */
static double read_attribute(hid_t file, const char *name, double default_value)
{
    double value = default_value;
    if (!h5_read_double_attribute(file, "/Header", name, &value))
        h5_read_double_attribute(file, "/Parameters", name, &value);
    return value;
}

static bool read_counts(hid_t file, const char *chunk_attribute, const char *total_attribute,
                        struct chunk_header *header)
{
    return h5_read_int64_attribute(file, "/Header", chunk_attribute, &header->subhalo_count) &&
           h5_read_int64_attribute(file, "/Header", total_attribute, &header->total_subhalo_count);
}

static bool read_header(const char *path, struct chunk_header *header, struct error *error)
{
    const hid_t file = h5_open_file(path, error);
    if (file < 0)
        return false;
    *header = (struct chunk_header){
        .file_count = 1,
        .redshift = read_attribute(file, "Redshift", NAN),
        .box_size = read_attribute(file, "BoxSize", NAN),
        .h = read_attribute(file, "HubbleParam", NAN),
        .omega_m = read_attribute(file, "Omega0", NAN),
        .omega_b = read_attribute(file, "OmegaBaryon", NAN),
        .length_unit_cm = read_attribute(file, "UnitLength_in_cm", KPC_IN_CM),
        .mass_unit_g = read_attribute(file, "UnitMass_in_g", 1e10 * MSUN_IN_G),
        .velocity_unit_cm_per_s = read_attribute(file, "UnitVelocity_in_cm_per_s", 1e5),
    };
    h5_read_int64_attribute(file, "/Header", "NumFiles", &header->file_count);
    const bool has_counts = read_counts(file, "Nsubgroups_ThisFile", "Nsubgroups_Total", header) ||
                            read_counts(file, "Nsubhalos_ThisFile", "Nsubhalos_Total", header);
    H5Fclose(file);
    if (!has_counts)
        return error_set(error,
                         "%s: not a Subfind catalogue: /Header has neither Nsubgroups nor "
                         "Nsubhalos counts; check `format`",
                         path);
    return true;
}

/* Parses the digits that end at *end, and moves *end to the first. Returns -1 if there are none. */
static long parse_trailing_number(const char *path, const char **end)
{
    const char *digits = *end;
    while (digits > path && isdigit((unsigned char)digits[-1]))
        digits--;
    const long number = digits < *end ? strtol(digits, nullptr, 10) : -1;
    *end = digits;
    return number;
}

/* From a name that ends in _SNAPSHOT.CHUNK.hdf5 or _SNAPSHOT.hdf5; -1 if absent. */
struct file_numbers {
    long snapshot, chunk;
};

static struct file_numbers parse_file_numbers(const char *path)
{
    struct file_numbers numbers = {-1, -1};
    const char *cursor = strrchr(path, '.');
    if (!cursor)
        return numbers;
    long number = parse_trailing_number(path, &cursor);
    if (cursor > path && cursor[-1] == '.') {
        numbers.chunk = number;
        cursor--;
        number = parse_trailing_number(path, &cursor);
    }
    if (cursor > path && cursor[-1] == '_')
        numbers.snapshot = number;
    return numbers;
}

/* Sorts the paths by chunk number, since a subhalo's id is its row index in that order. */
static bool sort_chunks(struct string_list *paths, struct error *error)
{
    for (size_t i = 1; i < paths->count; i++) {
        const char *path = paths->items[i];
        const long chunk = parse_file_numbers(path).chunk;
        size_t j = i;
        for (; j > 0 && parse_file_numbers(paths->items[j - 1]).chunk > chunk; j--)
            paths->items[j] = paths->items[j - 1];
        paths->items[j] = path;
        if (j > 0 && chunk >= 0 && parse_file_numbers(paths->items[j - 1]).chunk == chunk)
            return error_set(
                error, "%s and %s are both chunk %ld; specify each chunk of one snapshot once",
                paths->items[j - 1], path, chunk);
    }
    return true;
}

static bool check_chunk(const struct halo_source *source, size_t file_index,
                        const struct chunk_header *first_header, struct error *error)
{
    const char *path = source->paths.items[file_index];
    struct chunk_header header;
    if (!read_header(path, &header, error))
        return false;
    if (header.total_subhalo_count != first_header->total_subhalo_count ||
        fabs(header.redshift - first_header->redshift) > 1e-6)
        return error_set(error,
                         "%s: this chunk is of another snapshot (redshift %g, %" PRId64
                         " subhalos) than %s (redshift %g, %" PRId64 " subhalos)",
                         path, header.redshift, header.total_subhalo_count, source_get_path(source),
                         first_header->redshift, first_header->total_subhalo_count);
    const int64_t row_count = table_reader_get_file_rows(source->reader, file_index).count;
    if (row_count != header.subhalo_count)
        return error_set(error,
                         "%s: /Header counts %" PRId64 " subhalos, but the file has %" PRId64, path,
                         header.subhalo_count, row_count);
    return true;
}

/* Collective. Checks that the chunks are of one snapshot, and sets source->is_incomplete. */
static bool check_chunks(struct halo_source *source, const struct chunk_header *first_header,
                         struct error *error)
{
    const struct context *context = source->context;
    const struct range files = comm_get_local_range(context->comm, (int64_t)source->paths.count);
    for (int64_t i = files.first; i < files.first + files.count; i++)
        if (!check_chunk(source, (size_t)i, first_header, error))
            break;
    if (!comm_check_error(context->comm, error))
        return false;

    const char *path = source_get_path(source);
    const int64_t row_count = table_reader_get_row_count(source->reader);
    const int64_t expected_count = first_header->total_subhalo_count;
    if (row_count > expected_count)
        return error_set(error,
                         "%s: the files have %" PRId64 " subhalos, more than the %" PRId64
                         " of the snapshot; check that no file is listed twice",
                         path, row_count, expected_count);
    source->is_incomplete =
        row_count < expected_count || (int64_t)source->paths.count < first_header->file_count;
    if (source->is_incomplete && !source->options->partial)
        return error_set(error,
                         "%s: the set of chunks is incomplete: %zu of %" PRId64 " files, with "
                         "%" PRId64 " of %" PRId64 " subhalos; specify all chunks, or set "
                         "`partial: true`",
                         path, source->paths.count, first_header->file_count, row_count,
                         expected_count);
    if (source->is_incomplete)
        log_warning(context,
                    "the chunks are incomplete, so ids are row indices in these files only");
    if (row_count == 0)
        return error_set(error, "%s: the files have no subhalos", path);
    return true;
}

/* Metadata that is not in the header, inferred from the first SAMPLE_ROW_COUNT rows. */
struct inferred_metadata {
    bool has_baryons;
    double particle_mass; /* in the file's mass unit */
};

/* Returns false if the column is absent or unreadable. */
static bool read_sample(struct table_reader *reader, const char *name, enum particle_type type,
                        float *values, int64_t row_count)
{
    struct error ignored = {};
    const struct column_request request = {name, TYPE_FLOAT, values, true, type};
    return table_reader_has_column(reader, name) &&
           table_reader_read_rows(reader, (struct range){0, row_count}, &request, 1, &ignored);
}

static struct inferred_metadata infer_metadata(struct table_reader *reader)
{
    static const char *const baryon_columns[] = {
        "SubhaloSFR", "SubhaloBHMass", "SubhaloGasMetallicity", "SubhaloStellarPhotometrics"};
    struct inferred_metadata metadata = {.particle_mass = NAN};
    for (size_t i = 0; i < COUNT_OF(baryon_columns); i++)
        metadata.has_baryons |= table_reader_has_column(reader, baryon_columns[i]);
    const int64_t row_count = MIN(table_reader_get_row_count(reader), SAMPLE_ROW_COUNT);
    float masses[SAMPLE_ROW_COUNT], particle_counts[SAMPLE_ROW_COUNT];
    static const enum particle_type baryon_types[] = {PARTICLE_GAS, PARTICLE_STAR};
    for (size_t type = 0; type < COUNT_OF(baryon_types); type++)
        if (read_sample(reader, "SubhaloMassType", baryon_types[type], masses, row_count))
            for (int64_t i = 0; i < row_count; i++)
                metadata.has_baryons |= masses[i] > 0;

    if (read_sample(reader, "SubhaloMassType", PARTICLE_DARK_MATTER, masses, row_count) &&
        read_sample(reader, "SubhaloLenType", PARTICLE_DARK_MATTER, particle_counts, row_count))
        for (int64_t i = 0; i < row_count && isnan(metadata.particle_mass); i++)
            if (particle_counts[i] > 0)
                metadata.particle_mass = masses[i] / particle_counts[i];
    return metadata;
}

static struct file_column select_component(const char *name, size_t component)
{
    return (struct file_column){name, .is_component = true, .component = component};
}

static void register_scaled(struct halo_source *source, const char *column, double factor,
                            int h_exponent, struct file_column input)
{
    source_register_transform(source, (struct column_transform){column, TRANSFORM_SCALE, factor,
                                                                h_exponent, .inputs = {input}});
}

/* The file's units are `mass_unit` Msun/h, `length_unit` kpc/h and `velocity_unit` km/s. */
static void register_halo_columns(struct halo_source *source, double mass_unit, double length_unit,
                                  double velocity_unit)
{
    static const char *const positions[] = {"x", "y", "z"};
    static const char *const velocities[] = {"vx", "vy", "vz"};
    struct column_transform spin = {"spin", TRANSFORM_NORM, length_unit * velocity_unit,
                                    .h_exponent = -1};
    for (size_t axis = 0; axis < 3; axis++) {
        register_scaled(source, positions[axis], length_unit / 1000, 0,
                        select_component("SubhaloPos", axis));
        register_scaled(source, velocities[axis], velocity_unit, 0,
                        select_component("SubhaloVel", axis));
        spin.inputs[axis] = select_component("SubhaloSpin", axis);
    }
    register_scaled(source, "dm_mass", mass_unit, -1,
                    select_component("SubhaloMassType", PARTICLE_DARK_MATTER));
    register_scaled(source, "velocity_dispersion", velocity_unit, 0,
                    (struct file_column){"SubhaloVelDisp"});
    register_scaled(source, "vmax", velocity_unit, 0, (struct file_column){"SubhaloVmax"});
    source_register_transform(source, spin);

    /* The subhalos of a group are consecutive, and the first is the central. */
    static const struct column_transform satellite_transforms[] = {
        {"is_satellite", TRANSFORM_THRESHOLD, 1, .inputs = {{"SubhaloRankInGr"}}},
        {"is_satellite", TRANSFORM_EQUALS_PREVIOUS, 1, .inputs = {{"SubhaloGrNr SubhaloGroupNr"}}},
    };
    for (size_t i = 0; i < COUNT_OF(satellite_transforms); i++)
        source_register_transform(source, satellite_transforms[i]);
    source_register_identity(source, "subhalo_flag", "SubhaloFlag");
}

static void register_galaxy_columns(struct halo_source *source, double mass_unit)
{
    register_scaled(source, "gas_mass", mass_unit, -1,
                    select_component("SubhaloMassType", PARTICLE_GAS));
    register_scaled(source, "stellar_mass", mass_unit, -1,
                    select_component("SubhaloMassType", PARTICLE_STAR));
    register_scaled(source, "bh_mass", mass_unit, -1, (struct file_column){"SubhaloBHMass"});
    source_register_identity(source, "sfr", "SubhaloSFR");
    source_register_identity(source, "metallicity", "SubhaloGasMetallicity");
    for (size_t target = FIRST_MAGNITUDE_TARGET; target < HALO_TARGET_COUNT; target++)
        register_scaled(
            source, halo_targets[target], 1, 0,
            select_component("SubhaloStellarPhotometrics", target - FIRST_MAGNITUDE_TARGET));
}

bool format_open_subfind(struct halo_source *source, struct error *error)
{
    const struct context *context = source->context;
    if (!sort_chunks(&source->paths, error))
        return false;
    struct chunk_header header = {};
    if (comm_is_root(context->comm))
        read_header(source_get_path(source), &header, error);
    if (!comm_check_error(context->comm, error))
        return false;
    comm_broadcast(context->comm, &header, sizeof header);

    static const char *const expected_names[] = {"SubhaloMassType", "SubhaloMass", "SubhaloPos",
                                                 "SubhaloVmax", "SubhaloLen"};
    source->reader =
        table_reader_open(context, &source->paths,
                          &(struct table_reader_options){expected_names, COUNT_OF(expected_names),
                                                         "Subhalo", .allow_empty = true},
                          error);
    if (!source->reader || !check_chunks(source, &header, error))
        return false;

    struct inferred_metadata metadata = {};
    if (comm_is_root(context->comm))
        metadata = infer_metadata(source->reader);
    comm_broadcast(context->comm, &metadata, sizeof metadata);

    const double mass_unit = header.mass_unit_g / MSUN_IN_G;
    const double length_unit = header.length_unit_cm / KPC_IN_CM;
    source->info.h = header.h;
    source->info.box_size = (float)(header.box_size * length_unit / 1000);
    source->info.redshift = fabs(header.redshift) < 1e-12 ? 0 : header.redshift;
    source->info.particle_mass = metadata.particle_mass * mass_unit;
    source->info.omega_m = header.omega_m;
    source->info.omega_b = header.omega_b;
    source->info.is_dark_matter_only = !metadata.has_baryons;
    source->snapshot = parse_file_numbers(source_get_path(source)).snapshot;
    source->has_finder_ids = true;

    register_halo_columns(source, mass_unit, length_unit, header.velocity_unit_cm_per_s / 1e5);
    if (metadata.has_baryons)
        register_galaxy_columns(source, mass_unit);
    return true;
}
