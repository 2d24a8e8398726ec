#include "table_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "gzip_reader.h"

constexpr size_t MAX_LISTED_NAME_COUNT = 8;
constexpr size_t MAX_INDEX_DIGIT_COUNT = 9;
static const char DIGITS[] = "0123456789";

struct table_file *table_file_new(const struct context *context, const char *path,
                                  struct error *error)
{
    AUTO_RELEASE(table_file_close) struct table_file *file = NEW(struct table_file, 1);
    *file = (struct table_file){context, path, .descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) {
        file_set_read_error(path, error);
        return nullptr;
    }
    file->version = file_get_version(&status);
    file->status_change_seconds = status.st_ctim.tv_sec;
    if (gzip_has_magic_number(file->descriptor, 0))
        file->gzip = gzip_reader_new(file->descriptor, path, context->thread_count);
    return MOVE_POINTER(file);
}

void table_file_close(struct table_file *file)
{
    if (!file)
        return;
    if (file->format && file->format->close)
        file->format->close(file);
    table_file_clear_columns(file);
    gzip_reader_free(file->gzip);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->selection_note);
    free(file);
}

ssize_t table_file_read_bytes(const struct table_file *file, int64_t offset, void *bytes,
                              size_t size, struct error *error)
{
    return file->gzip ? gzip_reader_read_bytes(file->gzip, offset, bytes, size, error)
                      : file_read_bytes(file->descriptor, file->path, bytes, size, offset, error);
}

bool table_file_check_version(const struct table_file *file, struct error *error)
{
    if (file->descriptor < 0)
        return true;
    struct stat status;
    if (fstat(file->descriptor, &status) == 0) {
        const struct file_version version = file_get_version(&status);
        if (!memcmp(&version, &file->version, sizeof version))
            return true;
    }
    *error = (struct error){};
    return file_set_modified_error(file->path, error);
}

void table_file_clear_columns(struct table_file *file)
{
    for (size_t i = 0; i < file->column_names.count; i++) {
        free((char *)file->column_names.items[i]);
        free(file->columns[i].unit);
        free(file->columns[i].null_text);
        free(file->columns[i].defect);
    }
    string_list_free(&file->column_names);
    free(MOVE_POINTER(file->columns));
}

struct file_column_info *table_file_add_column(struct table_file *file, char *name)
{
    struct string_list *names = &file->column_names;
    if (!(names->count & (names->count - 1))) {
        RESIZE(names->items, 2 * names->count + 1);
        RESIZE(file->columns, 2 * names->count + 1);
    }
    names->items[names->count] = name;
    file->columns[names->count] = (struct file_column_info){TYPE_DOUBLE, 1};
    return &file->columns[names->count++];
}

void file_column_set_unit(struct file_column_info *column, const char *begin, const char *end)
{
    while (begin < end && isspace((unsigned char)*begin))
        begin++;
    while (begin < end && isspace((unsigned char)end[-1]))
        end--;
    AUTO_FREE char *unit = string_format("%.*s", (int)(end - begin), begin);
    if (unit_is_blank(unit))
        return;
    free(column->unit);
    column->unit = MOVE_POINTER(unit);
}

static int normalise_character(char character)
{
    return character == ' ' ? '_' : tolower((unsigned char)character);
}

bool is_equivalent_column_name(const char *begin, const char *end, const char *name)
{
    for (; begin < end && *name && normalise_character(*begin) == normalise_character(*name);
         begin++)
        name++;
    return begin == end && !*name;
}

/* In ascending order of preference. */
enum match_quality {
    MATCH_NONE,
    MATCH_EQUIVALENT_BASENAME,
    MATCH_EXACT_BASENAME,
    MATCH_EQUIVALENT,
    MATCH_EXACT,
};

static enum match_quality compare_names(const char *column_name, const char *name, bool is_path)
{
    name += is_path && *name == '/';
    const char *end = strchr(column_name, '\0');
    if (is_equivalent_column_name(column_name, end, name))
        return strcmp(column_name, name) ? MATCH_EQUIVALENT : MATCH_EXACT;
    const char *slash = is_path ? strrchr(column_name, '/') : nullptr;
    if (!slash || !is_equivalent_column_name(slash + 1, end, name))
        return MATCH_NONE;
    return strcmp(slash + 1, name) ? MATCH_EQUIVALENT_BASENAME : MATCH_EXACT_BASENAME;
}

size_t parse_column_number(const char *name)
{
    const size_t digit_count = strspn(name, DIGITS);
    return name[digit_count] || *name == '0' || digit_count > MAX_INDEX_DIGIT_COUNT
               ? 0
               : strtoul(name, nullptr, 10);
}

const char *find_component_suffix(const char *name)
{
    const char *bracket = strrchr(name, '[');
    if (!bracket || bracket == name)
        return nullptr;
    const size_t digit_count = strspn(bracket + 1, DIGITS);
    return digit_count > 0 && digit_count <= MAX_INDEX_DIGIT_COUNT &&
                   !strcmp(bracket + 1 + digit_count, "]")
               ? bracket
               : nullptr;
}

static size_t match_name(const struct table_file *file, const char *name, size_t *column_index)
{
    size_t match_count = 0;
    enum match_quality best_quality = MATCH_EQUIVALENT_BASENAME;
    for (size_t i = file->column_names.count; i-- > 0;) {
        const enum match_quality quality =
            compare_names(file->column_names.items[i], name, file->format->has_path_names);
        if (quality < best_quality)
            continue;
        match_count = quality > best_quality ? 1 : match_count + 1;
        best_quality = quality;
        *column_index = i;
    }
    /* The datasets of an HDF5 file have no order. */
    const size_t number = file->format->has_path_names ? 0 : parse_column_number(name);
    if (match_count > 0 || number == 0 || number > file->column_names.count)
        return match_count;
    *column_index = number - 1;
    return 1;
}

size_t table_file_match_request(const struct table_file *file, struct bound_request *bound)
{
    struct column_request *request = &bound->request;
    const size_t match_count = match_name(file, request->name, &bound->column_index);
    if (match_count > 0)
        return match_count;
    if (request->is_component) {
        /* Each element of a vector may be a column of its own, as in SExtractor's text. */
        AUTO_FREE char *name = string_format("%s[%zu]", request->name, request->component);
        request->is_component = false;
        request->component = 0;
        return match_name(file, name, &bound->column_index);
    }
    const char *bracket = find_component_suffix(request->name);
    if (!bracket)
        return 0;
    AUTO_FREE char *name = string_format("%.*s", (int)(bracket - request->name), request->name);
    request->is_component = true;
    request->component = strtoul(bracket + 1, nullptr, 10);
    return match_name(file, name, &bound->column_index);
}

size_t table_file_match_column(const struct table_file *file, const char *name,
                               size_t *column_index)
{
    struct bound_request bound = {{name}};
    const size_t match_count = table_file_match_request(file, &bound);
    *column_index = bound.column_index;
    return match_count;
}

size_t table_file_count_expected_columns(const struct table_file *file,
                                         const struct table_reader_options *options)
{
    size_t column_count = 0;
    for (size_t i = 0; i < options->expected_name_count; i++)
        column_count += table_file_match_column(file, options->expected_names[i], &(size_t){0}) > 0;
    return column_count;
}

bool table_file_set_missing_columns_error(const struct table_file *file,
                                          const struct table_reader_options *options,
                                          struct error *error)
{
    const size_t name_count = options->expected_name_count;
    AUTO_FREE char *names =
        string_join(options->expected_names, MIN(name_count, MAX_LISTED_NAME_COUNT));
    return error_set(
        error, "%s: %s any of the columns %s%s; check the format and the column names%s",
        file->path, file->format->is_text ? "no header line names" : "does not have", names,
        name_count > MAX_LISTED_NAME_COUNT ? ", ..." : "",
        file->format->is_text ? ". Without a header, name a column by its number, such as \"3\""
                              : "");
}

bool table_file_set_format_error(const struct table_file *file, const char *format_name,
                                 const char *command, struct error *error)
{
    AUTO_FREE char *argument = string_format("%s", *file->path == '-' ? "./" : "");
    for (const char *character = file->path; *character; character++)
        string_append(&argument, *character == '\'' ? "'\\%c'" : "%c", *character);
    return error_set(error, "%s: is %s, which galmap does not read; convert it with: %s '%s'",
                     file->path, format_name, command, argument);
}

bool table_file_check_width(const struct table_file *file, const struct column_request *request,
                            size_t width, struct error *error)
{
    if (request->is_component ? request->component < width : width == 1)
        return true;
    if (request->is_component || width == 0)
        return error_set(error,
                         "%s: the column '%s' has %zu value%s in each row, but at least %zu %s "
                         "required; check the format and the column name",
                         file->path, request->name, width, width == 1 ? "" : "s",
                         request->component + 1, request->component ? "are" : "is");
    AUTO_FREE char *count =
        width == VARIABLE_WIDTH ? string_format("a list of") : string_format("%zu", width);
    return error_set(error,
                     "%s: the column '%s' has %s values in each row, but 1 is required; select "
                     "one, such as '%s[0]'",
                     file->path, request->name, count, request->name);
}
