#include "galmap/io/provenance.h"

#include "galmap/core/string.h"
#include "galmap/io/h5.h"
#include "galmap/parallel/comm.h"

static bool has_fingerprint(const struct context *context, const char *path, bool must_be_complete)
{
    bool matches = false;
    const hid_t file =
        comm_is_root(context->comm) ? h5_open_file(path, &(struct error){}) : H5I_INVALID_HID;
    if (file >= 0) {
        int64_t fingerprint = 0, is_complete = 0;
        h5_read_int64_attribute(file, "/Header", "Complete", &is_complete);
        matches = h5_read_int64_attribute(file, "/Header", "Fingerprint", &fingerprint) &&
                  fingerprint == context->provenance->fingerprint &&
                  (is_complete == 1 || !must_be_complete);
        H5Fclose(file);
    }
    comm_broadcast(context->comm, &matches, sizeof matches);
    return matches;
}

bool provenance_matches_output(const struct context *context, const char *path)
{
    return has_fingerprint(context, path, true);
}

bool provenance_matches_checkpoint(const struct context *context, const char *path)
{
    return has_fingerprint(context, path, false);
}

char *provenance_get_checkpoint_path(const char *output_path)
{
    return string_format("%s.checkpoint", output_path);
}
