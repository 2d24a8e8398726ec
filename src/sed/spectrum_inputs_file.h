/* The group /SpectrumInputs of a library or a map. Both functions are collective. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/sed/library.h"

struct hdf5_reader;
struct hdf5_writer;

/* Writes nothing if the library has no spectrum inputs. */
void spectrum_inputs_write_group(struct hdf5_writer *writer, const struct library *library);

/* Sets library->spectrum_inputs if the file has them. The library must have its bands and names. */
bool spectrum_inputs_read_group(const struct context *context, struct hdf5_reader *reader,
                                struct library *library, struct error *error);
