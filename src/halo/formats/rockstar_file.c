/* The Rockstar family of text tables: out_N.list, halos_N.M.ascii, the hlist and tree files of
 * Consistent Trees, and CosmoSim's CSV exports. They have the same units but different names. */
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "../source_file.h"
#include "../transforms.h"
#include "formats.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "rockstar_header.h"

constexpr double MIN_COMPLETE_VOLUME_FRACTION = 0.9999;

static const struct column_transform transforms[] = {
    {"id", TRANSFORM_SCALE, 1, .inputs = {{"rockstarId id"}}},
    {"x", TRANSFORM_SCALE, 1, .inputs = {{"x"}}},
    {"y", TRANSFORM_SCALE, 1, .inputs = {{"y"}}},
    {"z", TRANSFORM_SCALE, 1, .inputs = {{"z"}}},
    {"vx", TRANSFORM_SCALE, 1, .inputs = {{"vx"}}},
    {"vy", TRANSFORM_SCALE, 1, .inputs = {{"vy"}}},
    {"vz", TRANSFORM_SCALE, 1, .inputs = {{"vz"}}},
    /* Vrms is three-dimensional; the factor 1 / sqrt(3) gives Subfind's one-dimensional value. */
    {"velocity_dispersion", TRANSFORM_SCALE, 0.57735026918962576, .inputs = {{"Vrms"}}},
    {"vmax", TRANSFORM_SCALE, 1, .inputs = {{"Vmax"}}},
    {"is_satellite", TRANSFORM_THRESHOLD, 0, .inputs = {{"pid upid"}}},
    {"peak_mass", TRANSFORM_SCALE, 1, .h_exponent = -1, .inputs = {{"Mpeak"}}},
    {"peak_vmax", TRANSFORM_SCALE, 1, .inputs = {{"Vpeak"}}},
    {"formation_scale", TRANSFORM_SCALE, 1, .inputs = {{"Halfmass_Scale"}}},
};

/* The definition in the first column name such as M200b or Rvir that starts with `letter`. */
static const char *find_definition(const struct table_reader *reader, const char *prefix,
                                   char letter)
{
    const struct string_list *names = table_reader_get_column_names(reader);
    const size_t prefix_length = strlen(prefix);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (strncasecmp(name, prefix, prefix_length) != 0 ||
            tolower((unsigned char)name[prefix_length]) != letter)
            continue;
        const char *definition = name + prefix_length + 1;
        const char *suffix = definition + strspn(definition, "0123456789");
        if (strcasecmp(definition, "vir") == 0 || (suffix > definition && strlen(suffix) <= 1 &&
                                                   strchr("bcm", tolower((unsigned char)*suffix))))
            return definition;
    }
    return nullptr;
}

/* Rockstar writes several masses, but the radius of the main one only. */
const char *format_find_mass_definition(const struct table_reader *reader, const char *prefix)
{
    const char *definition = find_definition(reader, prefix, 'r');
    AUTO_FREE char *virial_mass = string_format("%sMvir", prefix);
    if (!definition && !table_reader_has_column(reader, virial_mass))
        definition = find_definition(reader, prefix, 'm');
    return definition ? definition : "vir";
}

static void register_mass_columns(struct halo_source *source)
{
    const char *definition = format_find_mass_definition(source->reader, source->prefix);
    /* In .ascii files, only mbound excludes unbound particles. */
    const char *main_mass =
        source_adopt_string(source, string_format("mbound_%s M%s", definition, definition));
    const char *mass = source_adopt_string(source, string_format("mbound_vir Mvir %s", main_mass));
    source_register_transform(source,
                              (struct column_transform){"dm_mass", TRANSFORM_SCALE, 1,
                                                        .h_exponent = -1, .inputs = {{mass}}});
    /* Subfind's spin is |J| / mass, here converted from Mpc/h to kpc, not Rockstar's Spin. J is
     * summed inside the radius of the main mass. */
    source_register_transform(
        source, (struct column_transform){
                    "spin", TRANSFORM_NORM_RATIO, 1000, .h_exponent = -1,
                    .inputs = {{"Jx angMom_x"}, {"Jy angMom_y"}, {"Jz angMom_z"}, {main_mass}}});
    if (strcasecmp(definition, "vir") != 0)
        log_info(source->context, "the main mass in %s is M%s, not the virial mass",
                 source_get_path(source), definition);
}

static void set_if_unknown(double *field, double value)
{
    if (isnan(*field))
        *field = value;
}

static void merge_header(struct halo_source *source, const struct rockstar_header *header)
{
    struct halo_info *info = &source->info;
    set_if_unknown(&info->h, header->h);
    set_if_unknown(&info->omega_m, header->omega_m);
    set_if_unknown(&info->box_size, header->box_size);
    set_if_unknown(&info->particle_mass, header->particle_mass);
    set_if_unknown(&info->redshift, 1 / header->scale_factor - 1);
    info->is_synthetic |= header->is_synthetic;
    source->header_tree_count = header->tree_count;
}

struct table_reader *format_open_rockstar_files(struct halo_source *source,
                                                const struct string_list *paths,
                                                const char *extra_expected_name,
                                                const char **prefix, struct error *error)
{
    struct rockstar_header header;
    if (!rockstar_read_headers(source->context, paths, &header, error))
        return nullptr;
    merge_header(source, &header);
    *prefix = source_adopt_string(source, string_format("%s", header.prefix));

    const double volume_fraction = header.volume / pow(header.box_size, 3);
    const bool is_incomplete = volume_fraction < MIN_COMPLETE_VOLUME_FRACTION;
    source->is_incomplete |= is_incomplete;
    if (is_incomplete && !source->options->partial) {
        error_set(error,
                  "%s: the set of chunks is incomplete: their bounds cover %.3g%% of the box; "
                  "specify all chunks, or set `partial: true`",
                  paths->items[0], 100 * volume_fraction);
        return nullptr;
    }

    static const char *const common_names[] = {"Mvir", "Vmax",  "Vrms",   "rockstarId", "id",
                                               "x",    "scale", "descId", "desc_id"};
    const char *expected_names[COUNT_OF(common_names) + 1];
    size_t name_count = 0;
    if (extra_expected_name)
        expected_names[name_count++] = extra_expected_name;
    for (size_t i = 0; i < COUNT_OF(common_names); i++)
        expected_names[name_count++] =
            source_adopt_string(source, string_format("%s%s", *prefix, common_names[i]));
    return table_reader_open(source->context, paths,
                             &(struct table_reader_options){
                                 expected_names, name_count, .is_scan_only = true,
                                 .hdu = paths == &source->paths ? source->options->hdu : nullptr,
                                 .allows_repeated_names = true},
                             error);
}

/* Collective. Without a scale factor column, no snapshot can be selected. */
static bool check_single_snapshot(struct halo_source *source, struct error *error)
{
    const char *name = source_resolve_alias(source, source->reader, source->prefix, "snapnum");
    bool is_varying = false;
    if (name && !source_detect_variation(source->context, source->reader, name, &is_varying, error))
        return false;
    if (is_varying)
        return error_set(error,
                         "%s: has several snapshots, but no `scale` column to select one; add that "
                         "column to the query, or query a single snapnum",
                         source_get_path(source));
    return true;
}

bool format_open_rockstar(struct halo_source *source, struct error *error)
{
    source->reader =
        format_open_rockstar_files(source, &source->paths, nullptr, &source->prefix, error);
    if (!source->reader)
        return false;
    source->info.is_dark_matter_only = true;
    source->scale_column = source_resolve_alias(source, source->reader, source->prefix, "scale");
    source->has_finder_ids = !source->scale_column;
    for (size_t i = 0; i < COUNT_OF(transforms); i++)
        source_register_transform(source, transforms[i]);
    register_mass_columns(source);
    return source->scale_column || check_single_snapshot(source, error);
}
