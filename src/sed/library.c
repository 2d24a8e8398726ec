#include "galmap/sed/library.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/parallel/node.h"

struct library_models library_models_new(size_t model_count)
{
    return (struct library_models){
        .count = model_count,
        .tau = NEW(double, model_count),
        .age = NEW(double, model_count),
        .ebv = NEW(double, model_count),
        .metallicity = NEW(double, model_count),
        .stellar_mass = NEW(double, model_count),
        .sfr = NEW(double, model_count),
        .sfh = NEW(int32_t, model_count),
        .dust = NEW(int32_t, model_count),
    };
}

static void free_models(struct library_models *models)
{
    free(models->tau);
    free(models->age);
    free(models->ebv);
    free(models->metallicity);
    free(models->stellar_mass);
    free(models->sfr);
    free(models->weight);
    free(models->sfh);
    free(models->dust);
}

struct string_list library_copy_names(const char *const *names, size_t name_count)
{
    size_t byte_count = name_count * sizeof *names;
    for (size_t i = 0; i < name_count; i++)
        byte_count += strlen(names[i]) + 1;
    struct string_list copy = {name_count, memory_new(byte_count, 1)};
    char *cursor = (char *)(copy.items + name_count);
    for (size_t i = 0; i < name_count; i++) {
        copy.items[i] = cursor;
        cursor = stpcpy(cursor, names[i]) + 1;
    }
    return copy;
}

struct library_bands library_bands_new(const char *const *names, size_t band_count)
{
    struct library_bands bands = {library_copy_names(names, band_count), NEW(double, band_count),
                                  NEW(double, band_count)};
    for (size_t i = 0; i < band_count; i++)
        bands.wavelength[i] = bands.milky_way[i] = NAN;
    return bands;
}

void library_bands_free(struct library_bands *bands)
{
    if (!bands)
        return;
    free(bands->names.items);
    free(bands->wavelength);
    free(bands->milky_way);
    *bands = (struct library_bands){};
}

void library_free(struct library *library)
{
    if (!library)
        return;
    free(library->redshifts.items);
    library_bands_free(&library->bands);
    library_bands_free(&library->rest_bands);
    free_models(&library->models);
    node_memory_free(library->comm, library->magnitude);
    free(library->rest_magnitude);
    library_bands_free(&library->standard_bands);
    free(library->standard_magnitude);
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++)
        free(library->point_sources[kind].flux);
    spectrum_inputs_free(&library->spectrum_inputs);
    free(library->sfh_names.items);
    free(library->dust_names.items);
    free(library->imf);
    free(library->mass_convention);
    *library = (struct library){};
}
