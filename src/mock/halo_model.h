/* Synthetic halos and galaxies, drawn from standard scaling relations with scatter, for
 * demonstrations, tests and benchmarks.
 *
 * The box is divided into cubic patches. A patch depends only on the seed and its index, so any
 * rank can generate any patch. All functions are local and thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MOCK_H 0.6777
#define MOCK_OMEGA_M 0.307
#define MOCK_OMEGA_B 0.048
#define MOCK_DM_FRACTION (1 - MOCK_OMEGA_B / MOCK_OMEGA_M)

constexpr int MOCK_MAGNITUDE_COUNT = 8; /* U B V K g r i z */

struct mock_box {
    uint64_t seed;
    bool is_hydro;
    int64_t halo_count;
    double size;          /* comoving Mpc/h */
    double min_mass;      /* Msun/h; the mass function has halo_count halos above it */
    double particle_mass; /* Msun/h */
    int patches_per_side;
    int64_t patch_count;
    double redshift;
    float expansion; /* 1 + redshift */
};

/* In Rockstar's units. Masses include the baryon fraction, as in a dark-matter-only run. */
struct mock_halo {
    int64_t id;
    int64_t host_id;         /* -1 for a central halo */
    float position[3];       /* comoving Mpc/h, in [0, size) */
    float velocity[3];       /* km/s */
    float mass;              /* Msun/h */
    float peak_mass;         /* Msun/h */
    float radius;            /* kpc/h */
    float vmax;              /* km/s */
    float dispersion;        /* km/s, one-dimensional */
    float spin;              /* Bullock's parameter */
    float formation_deviate; /* standard normal; positive for early, concentrated halos */
    float infall_scale;      /* the scale factor at which mass loss began; 1 for a central halo */
};

/* In the units of the output columns. */
struct mock_galaxy {
    float gas_mass, stellar_mass, bh_mass, sfr, metallicity;
    float magnitude[MOCK_MAGNITUDE_COUNT];
};

/* `size` is in comoving Mpc/h. NaN selects MDPL2's number density, or four times that if
 * `is_hydro`. At a higher `redshift`, clusters are lighter, halos denser and galaxies younger. */
struct mock_box mock_create_box(uint64_t seed, bool is_hydro, int64_t halo_count, double size,
                                double redshift);

/* Ids are consecutive from 0, in patch order. `patch` may be patch_count, giving halo_count. */
int64_t mock_get_first_halo_id(const struct mock_box *box, int64_t patch);

/* Returns the halos of `patch` and sets *halo_count. The caller frees them. */
struct mock_halo *mock_generate_patch(const struct mock_box *box, int64_t patch,
                                      int64_t *halo_count);

struct mock_galaxy mock_generate_galaxy(const struct mock_box *box, const struct mock_halo *halo);

/* In kpc/h, for `mass` in Msun/h. */
float mock_compute_virial_radius(float mass);

/* The specific angular momentum in (kpc/h) km/s, for `mass` in Msun/h. */
float mock_compute_angular_momentum(const struct mock_box *box, float spin, float mass);

/* Independent random streams. Changing a value changes the generated halos. */
enum mock_stream {
    MOCK_STREAM_HALO,
    MOCK_STREAM_FILAMENT,
    MOCK_STREAM_STRUCTURE,
    MOCK_STREAM_GALAXY,
    MOCK_STREAM_SHAPE,
    MOCK_STREAM_TREE,
};

struct mock_deviates {
    float uniform[4]; /* in (0, 1) */
    float normal[4];  /* mean 0, variance 1 */
};

/* The result depends only on box->seed, box->is_hydro, `stream`, `id` and `counter`. */
struct mock_deviates mock_draw_deviates(const struct mock_box *box, enum mock_stream stream,
                                        int64_t id, uint32_t counter);
