/* Arrays that carry their length. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "galmap/core/memory.h"

struct double_array {
    size_t count;
    double *items;
};

struct int64_array {
    size_t count;
    int64_t *items;
};

struct string_list {
    size_t count;
    const char **items;
};

/* The index of `name`, or list->count if it is absent. */
static inline size_t string_list_find(const struct string_list *list, const char *name)
{
    size_t index = 0;
    while (index < list->count && strcmp(list->items[index], name) != 0)
        index++;
    return index;
}

static inline bool string_list_contains(const struct string_list *list, const char *name)
{
    return string_list_find(list, name) < list->count;
}

/* Appends `name`, which is borrowed, unless it is present. Initialise the list with {}. */
static inline void string_list_add(struct string_list *list, const char *name)
{
    if (!string_list_contains(list, name)) {
        RESIZE(list->items, list->count + 1);
        list->items[list->count++] = name;
    }
}

static inline void string_list_add_all(struct string_list *list, const struct string_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        string_list_add(list, names->items[i]);
}

/* Frees the array of pointers, but not the strings. */
static inline void string_list_free(struct string_list *list)
{
    free(list->items);
    *list = (struct string_list){};
}
