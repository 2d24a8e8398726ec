/* The mean absorption by intergalactic hydrogen. */
#pragma once

enum igm_model {
    IGM_INOUE, /* Inoue, Shimizu, Iwata & Tanaka (2014) */
    IGM_MADAU, /* Madau (1995) */
    IGM_NONE,
};

constexpr double IGM_LYMAN_ALPHA = 1215.67; /* Angstrom */
constexpr double IGM_LYMAN_LIMIT = 911.75;  /* Angstrom */
constexpr int IGM_BIN_COUNT = 1215;

/* The transmission for one source redshift, in rest-frame bins of 1 Angstrom. Bin 0 starts at Lyman
 * alpha, so that the edge of the forest is exact, and wavelength decreases with the index. */
struct igm_table {
    double transmission[IGM_BIN_COUNT];
};

void igm_tabulate_transmission(struct igm_table *table, enum igm_model model, double z);

/* The transmitted fraction at a rest-frame wavelength in Angstrom. */
static inline double igm_get_transmission(const struct igm_table *table, double wavelength)
{
    if (wavelength >= IGM_LYMAN_ALPHA)
        return 1;
    int bin = (int)(IGM_LYMAN_ALPHA - wavelength);
    return table->transmission[bin < IGM_BIN_COUNT ? bin : IGM_BIN_COUNT - 1];
}
