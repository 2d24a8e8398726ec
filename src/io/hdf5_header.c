/* The standard groups of an output, which are written when it is created and committed. */
#include "hdf5_writer_internal.h"

#include <string.h>
#include <time.h>

#include <mpi.h>

#include "galmap/core/log.h"
#include "galmap/core/settings.h"
#include "galmap/core/version.h"
#include "galmap/io/provenance.h"
#include "galmap/kernels/isa.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "journal.h"

static void write_header_group(struct hdf5_writer *writer, int format_version)
{
    const struct provenance *provenance = writer->context->provenance;
    hdf5_write_string_attribute(writer, "/Header", "Code", "galmap");
    hdf5_write_string_attribute(writer, "/Header", "Kind", writer->kind);
    hdf5_write_int64_attribute(writer, "/Header", "FormatVersion", format_version);
    hdf5_write_int64_attribute(writer, "/Header", "Seed", provenance->seed);
    hdf5_write_int64_attribute(writer, "/Header", "Fingerprint", provenance->fingerprint);
    hdf5_write_int64_attribute(writer, "/Header", "Complete", 0);
}

static void write_code_group(struct hdf5_writer *writer)
{
    const struct context *context = writer->context;
    char mpi_version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(mpi_version, &(int){0}); /* Valid without MPI_Init. */
    mpi_version[strcspn(mpi_version, ",\n")] = '\0';
    hdf5_write_string_attribute(writer, "/Code", "Version", version_number);
    hdf5_write_string_attribute(writer, "/Code", "Revision", version_revision);
    hdf5_write_string_attribute(writer, "/Code", "Compiler", version_compiler);
    hdf5_write_string_attribute(writer, "/Code", "Flags", version_flags);
    hdf5_write_string_attribute(writer, "/Code", "InstructionSet", isa_get_name(context->isa));
    hdf5_write_string_attribute(writer, "/Code", "Device", context->provenance->device_name);
    hdf5_write_string_attribute(writer, "/Code", "MPI", mpi_version);
    hdf5_write_string_attribute(writer, "/Code", "HDF5", H5_VERS_INFO);
}

static void write_units_group(struct hdf5_writer *writer)
{
    hdf5_write_double_attribute(writer, "/Units", "Msun in g",
                                unit_get_info(UNIT_MSUN)->cgs_factor);
    hdf5_write_double_attribute(writer, "/Units", "Mpc in cm",
                                unit_get_info(UNIT_COMOVING_MPC_PER_H)->cgs_factor);
    hdf5_write_double_attribute(writer, "/Units", "yr in s", unit_get_info(UNIT_YEAR)->cgs_factor);
}

static void write_parameters_group(struct hdf5_writer *writer)
{
    const struct settings *settings = writer->context->settings;
    const char *section = writer->context->provenance->section;
    if (!settings)
        return;
    for (const struct setting *setting = nullptr;
         (setting = settings_get_next(settings, section, setting));) {
        if (!setting->value || setting_is_block(setting))
            continue;
        AUTO_FREE char *collection_text = nullptr;
        if (setting->value->kind != YAML_KIND_SCALAR)
            yaml_append_value(&collection_text, setting->value);
        hdf5_write_string_attribute(writer, "/Parameters", setting->key,
                                    collection_text ? collection_text : setting->value->text);
    }
    AUTO_FREE char *yaml = settings_format_yaml(settings, section);
    hdf5_write_string_attribute(writer, "/Parameters", "yaml", yaml ? yaml : "");
}

void hdf5_writer_write_provenance(struct hdf5_writer *writer)
{
    char date[32];
    const time_t now = time(nullptr);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &(struct tm){}));
    hdf5_write_string_attribute(writer, "/Header", "Date", date);
    write_code_group(writer);
    write_parameters_group(writer);
}

struct hdf5_writer *hdf5_writer_create(const struct context *context, const char *path,
                                       const char *kind, int format_version, struct error *error)
{
    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer = hdf5_writer_new(context, path, kind, error);
    if (!writer)
        return nullptr;
    write_header_group(writer, format_version);
    write_units_group(writer);
    hdf5_writer_write_provenance(writer);
    return hdf5_writer_check_error(writer, error) ? MOVE_POINTER(writer) : nullptr;
}

static bool complete_file(struct hdf5_writer *writer, struct error *error)
{
    if (!hdf5_writer_write_deferred_rows(writer, error))
        return false;
    hdf5_write_int64_attribute(writer, "/Header", "Complete", 1);
    return hdf5_writer_close_file(writer, error) &&
           temporary_file_flush(&writer->temporary_file, error);
}

bool hdf5_writer_commit_all(struct hdf5_writer *const *writers, size_t writer_count,
                            struct error *error)
{
    for (size_t i = 0; i < writer_count; i++)
        if (!complete_file(writers[i], error))
            return false;
    for (size_t i = 0; i < writer_count; i++) {
        struct temporary_file *file = &writers[i]->temporary_file;
        if (!temporary_file_publish(file, error) ||
            !journal_remove_obsolete_checkpoint(file, error))
            return false;
        stop_monitor_record_progress(file->context);
        log_info(file->context, "wrote the %s %s, flushed in %.2f s", writers[i]->kind, file->path,
                 file->flush_seconds);
    }
    return true;
}

bool hdf5_writer_commit(struct hdf5_writer *writer, struct error *error)
{
    return hdf5_writer_commit_all(&writer, 1, error);
}
