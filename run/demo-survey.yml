# Makes a mock survey from synthetic inputs. It paints three snapshots, builds a light cone, observes
# it in six bands, fits the photometry, and compares the result with the truth.
# doc/tutorial-mock-survey.md explains these steps.
#     mpirun -np 2 galmap run run/demo-survey.yml && galmap-plot output/demo/chain/survey.h5

mock:
  halos:
    hydro:
      - {count: 4000, redshift: 0, output: output/demo/chain/hydro_0.h5}
      - {count: 4000, redshift: 1.2, output: output/demo/chain/hydro_1.h5}
    dark:
      - {count: 20000, redshift: 0.2, output: output/demo/chain/halos_0.h5}
      - {count: 20000, redshift: 0.6, output: output/demo/chain/halos_1.h5}
      - {count: 20000, redshift: 1.0, output: output/demo/chain/halos_2.h5}
  spectra: {output: output/demo/chain/spectra}

train:
  halos:
    - {path: output/demo/chain/hydro_0.h5, format: galmap}
    - {path: output/demo/chain/hydro_1.h5, format: galmap}
  inputs: [dm_mass, velocity_dispersion, vmax, spin]
  trees: 20
  output: output/demo/chain/forest.h5

paint:
  halos:
    - {path: output/demo/chain/halos_0.h5, format: galmap}
    - {path: output/demo/chain/halos_1.h5, format: galmap}
    - {path: output/demo/chain/halos_2.h5, format: galmap}
  forest: output/demo/chain/forest.h5
  estimates: [draw]
  output: &snapshots
    - output/demo/chain/galaxies_0.h5
    - output/demo/chain/galaxies_1.h5
    - output/demo/chain/galaxies_2.h5

lightcone:
  catalogues: *snapshots
  redshift: {min: 0, max: 1.2}
  ra: {min: 149.7, max: 150.3}
  dec: {min: 1.9, max: 2.5}
  randomise_replicas: true
  select: {stellar_mass: {min: 1e8}}
  output: output/demo/chain/cone.h5

library:
  ssp: output/demo/chain/spectra/ssp_0.008.ised
  filters:
    u: output/demo/chain/spectra/u.res
    B: output/demo/chain/spectra/B.res
    r: output/demo/chain/spectra/r.res
    i: output/demo/chain/spectra/i.res
    z: output/demo/chain/spectra/z.res
    Y: output/demo/chain/spectra/Y.res
  redshift: {min: 0, max: 1.5, count: 31}
  cosmology: {h: 0.6777, omega_m: 0.307}    # the cosmology of the synthetic boxes
  output: output/demo/chain/library.h5

som:
  library: output/demo/chain/library.h5
  shape: [30, 20]
  output: output/demo/chain/som.h5

observe:
  galaxies: output/demo/chain/cone.h5
  library: output/demo/chain/library.h5
  depth: 27
  magnitude_limit: {i: 24}
  output: output/demo/chain/survey.h5

fit:
  som: output/demo/chain/som.h5
  photometry:
    path: output/demo/chain/survey.h5
    unit: uJy
    bands:
      u: [f_u, e_u]
      B: [f_B, e_B]
      r: [f_r, e_r]
      i: [f_i, e_i]
      z: [f_z, e_z]
      Y: [f_Y, e_Y]
    carry: [ra, dec]
  compare:
    path: output/demo/chain/survey.h5
    columns: {redshift: redshift, log_stellar_mass: true_log_stellar_mass}
  output: output/demo/chain/properties.h5
