#include "galmap/fit/cell_selection.h"

#include "galmap/core/range.h"

struct fit_selection_options {
    struct int64_array cells, rows, columns;
};

#define OFFSET(field) offsetof(struct fit_selection_options, field)
static const struct param params[] = {
    {"cells", PARAM_INTEGER_LIST, OFFSET(cells),
     "Cells to select, each numbered row * column count + column", .min = 0, .max = SOM_MAX_CELLS},
    {"rows", PARAM_INTEGER_LIST, OFFSET(rows),
     "The first and last row, counted from 0, of a rectangle of cells to select", .min = 0,
     .max = SOM_MAX_CELLS},
    {"columns", PARAM_INTEGER_LIST, OFFSET(columns),
     "The first and last column, counted from 0, of a rectangle of cells to select", .min = 0,
     .max = SOM_MAX_CELLS},
    {},
};
const struct param_block fit_selection_block = {params, sizeof(struct fit_selection_options)};

/* `bounds` is [first, last], or empty for all `length` indices. */
static bool resolve_range(const struct context *context, const struct int64_array *bounds,
                          size_t length, struct range *range, struct error *error)
{
    *range = (struct range){0, (int64_t)length};
    if (bounds->count == 0)
        return true;
    if (bounds->count != 2 || bounds->items[0] > bounds->items[1] ||
        bounds->items[1] >= (int64_t)length)
        return param_set_error(context->settings, bounds, error,
                               "expected [first, last] with first <= last <= %zu", length - 1);
    *range = (struct range){bounds->items[0], bounds->items[1] - bounds->items[0] + 1};
    return true;
}

uint8_t *fit_compute_cell_selection(const struct context *context,
                                    const struct fit_selection_options *options,
                                    const struct som_map *map, struct error *error)
{
    size_t cell_count = som_map_count_cells(map);
    AUTO_FREE uint8_t *selection = NEW_ZEROED(uint8_t, cell_count);
    for (size_t i = 0; i < options->cells.count; i++) {
        int64_t cell = options->cells.items[i];
        if (cell >= (int64_t)cell_count) {
            param_set_error(context->settings, &options->cells, error,
                            "the map has no cell %lld; its indices are 0 to %zu", (long long)cell,
                            cell_count - 1);
            return nullptr;
        }
        selection[cell] = 1;
    }
    if (options->rows.count > 0 || options->columns.count > 0) {
        struct range rows, columns;
        if (!resolve_range(context, &options->rows, map->row_count, &rows, error) ||
            !resolve_range(context, &options->columns, map->column_count, &columns, error))
            return nullptr;
        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            for (int64_t column = columns.first; column < columns.first + columns.count; column++)
                selection[row * map->column_count + column] = 1;
    }
    return MOVE_POINTER(selection);
}
