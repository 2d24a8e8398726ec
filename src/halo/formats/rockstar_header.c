#include "rockstar_header.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <zlib.h>

#include "galmap/core/number_text.h"
#include "galmap/halo/source.h"
#include "galmap/parallel/comm.h"

constexpr int MAX_HEADER_BYTES = 1 << 16;

/* The number after "KEY =" or "KEY:", where `key` follows a '#' or a ';'. NaN if there is none. */
static double parse_value(const char *text, const char *key)
{
    for (const char *match = text; (match = strcasestr(match, key)); match++) {
        const char *before = match, *after = match + strlen(key);
        while (before > text && before[-1] == ' ')
            before--;
        after += strspn(after, " \t");
        if (before == text || !strchr("#;", before[-1]) || (*after != '=' && *after != ':'))
            continue;
        after += 1 + strspn(after + 1, " \t");
        double value;
        if (parse_double(after, after + strcspn(after, " \t;\r\n"), &value))
            return value;
    }
    return NAN;
}

static double parse_aliased_value(const char *text, const char *key, const char *alias)
{
    const double value = parse_value(text, key);
    return isnan(value) ? parse_value(text, alias) : value;
}

/* The volume of "#Bounds: (x0, y0, z0) - (x1, y1, z1)", or NaN. */
static double parse_bounds_volume(const char *text)
{
    const char *cursor = strcasestr(text, "#Bounds:");
    double bounds[6];
    for (int i = 0; cursor && i < 6; i++) {
        char *end;
        cursor = strpbrk(cursor, i % 3 ? "," : "(");
        bounds[i] = cursor ? strtod(cursor + 1, &end) : NAN;
        cursor = cursor ? end : nullptr;
    }
    return cursor ? (bounds[3] - bounds[0]) * (bounds[4] - bounds[1]) * (bounds[5] - bounds[2])
                  : NAN;
}

/* The value of the first uncommented line after the first line, if it is one integer; else 0. */
static int64_t parse_tree_count(const char *text)
{
    for (const char *line = strchr(text, '\n'); line; line = strchr(line, '\n')) {
        line += strspn(line, " \t\r\n");
        if (*line == '#')
            continue;
        char *end;
        const long long count = strtoll(line, &end, 10);
        return strchr("\r\n", end[strspn(end, " \t")]) ? MIN(MAX(count, 0), INT32_MAX) : 0;
    }
    return 0;
}

static void parse_prefix(const char *text, char prefix[ROCKSTAR_PREFIX_CAPACITY])
{
    const char *end = strcasestr(text, "rockstarId");
    if (!end && (end = strcasestr(text, "__Mvir")))
        end += strlen("__");
    const char *begin = end;
    while (end && begin > text && end - begin < ROCKSTAR_PREFIX_CAPACITY - 1 &&
           (isalnum((unsigned char)begin[-1]) || begin[-1] == '_' || begin[-1] == '.'))
        begin--;
    snprintf(prefix, ROCKSTAR_PREFIX_CAPACITY, "%.*s", end ? (int)(end - begin) : 0,
             end ? begin : "");
}

/* An unreadable file has an empty header here; the table reader reports the error. */
static struct rockstar_header read_header(const char *path)
{
    AUTO_FREE char *text = NEW_ZEROED(char, MAX_HEADER_BYTES + 1);
    gzFile file = gzopen(path, "rb");
    if (file) {
        gzread(file, text, MAX_HEADER_BYTES);
        gzclose(file);
    }
    struct rockstar_header header = {
        .scale_factor = parse_value(text, "a"),
        .h = parse_aliased_value(text, "h", "h0"),
        .omega_m = parse_aliased_value(text, "Om", "Omega_M"),
        .box_size = parse_aliased_value(text, "Box size", "Full box size"),
        .particle_mass = parse_value(text, "Particle mass"),
        .volume = parse_bounds_volume(text),
        .tree_count = parse_tree_count(text),
        .is_synthetic = strcasestr(text, HALO_SYNTHETIC_LABEL) != nullptr,
    };
    parse_prefix(text, header.prefix);
    return header;
}

/* False if either value is NaN. */
static bool is_different(double a, double b)
{
    return fabs(a - b) > 1e-4 * fabs(a);
}

bool rockstar_read_headers(const struct context *context, const struct string_list *paths,
                           struct rockstar_header *header, struct error *error)
{
    const struct range files = comm_get_local_range(context->comm, (int64_t)paths->count);
    AUTO_FREE struct rockstar_header *local_headers = NEW(struct rockstar_header, files.count);
    for (int64_t i = 0; i < files.count; i++)
        local_headers[i] = read_header(paths->items[files.first + i]);
    size_t file_count;
    AUTO_FREE struct rockstar_header *headers = comm_allgather(
        context->comm, local_headers, (size_t)files.count, sizeof *local_headers, &file_count);

    *header = headers[0];
    for (size_t i = 1; i < file_count; i++) {
        const struct rockstar_header *other = &headers[i];
        if (is_different(header->scale_factor, other->scale_factor) ||
            is_different(header->h, other->h) || is_different(header->box_size, other->box_size))
            return error_set(error,
                             "%s: the scale factor, h and box size are %g, %g and %g, but %s has "
                             "%g, %g and %g; specify the files of one snapshot",
                             paths->items[i], other->scale_factor, other->h, other->box_size,
                             paths->items[0], header->scale_factor, header->h, header->box_size);
        header->volume += other->volume;
        header->tree_count += other->tree_count;
    }
    return true;
}
