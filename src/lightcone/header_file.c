#include "galmap/lightcone/header.h"

#define OFFSET(field) offsetof(struct lightcone_header, field)
static const struct {
    const char *object, *name;
    size_t offset;
} attributes[] = {
    {"/Cosmology", "h", OFFSET(h)},
    {"/Cosmology", "Omega_m", OFFSET(omega_m)},
    {"/Cosmology", "Omega_b", OFFSET(omega_b)},
    {"/Header", "RaMin", OFFSET(ra.min)},
    {"/Header", "RaMax", OFFSET(ra.max)},
    {"/Header", "DecMin", OFFSET(dec.min)},
    {"/Header", "DecMax", OFFSET(dec.max)},
    {"/Header", "RedshiftMin", OFFSET(redshift.min)},
    {"/Header", "RedshiftMax", OFFSET(redshift.max)},
    {"/Header", "Area", OFFSET(area)},
    {"/Header", "BoxRepeats", OFFSET(box_repeats)},
    {"/Header", "CompleteStellarMass", OFFSET(complete_stellar_mass)},
    {"/Header", "DarkMatterFraction", OFFSET(dm_fraction)},
};

bool lightcone_read_optional_attribute(struct hdf5_reader *reader, const char *object,
                                       const char *name, double *value, struct error *error)
{
    *value = NAN;
    return !hdf5_has_object(reader, object) || !hdf5_has_attribute(reader, object, name) ||
           hdf5_read_double_attribute(reader, object, name, value, error);
}

bool lightcone_read_header(struct hdf5_reader *reader, struct lightcone_header *header,
                           struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (!lightcone_read_optional_attribute(reader, attributes[i].object, attributes[i].name,
                                               (double *)((char *)header + attributes[i].offset),
                                               error))
            return false;
    double synthetic;
    if (!lightcone_read_optional_attribute(reader, "/Header", "Synthetic", &synthetic, error))
        return false;
    header->is_synthetic = synthetic > 0;
    return true;
}

void lightcone_write_header(struct hdf5_writer *writer, const struct lightcone_header *header)
{
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        const double value = *(const double *)((const char *)header + attributes[i].offset);
        if (!isnan(value))
            hdf5_write_double_attribute(writer, attributes[i].object, attributes[i].name, value);
    }
    hdf5_write_int64_attribute(writer, "/Header", "Synthetic", header->is_synthetic);
}
