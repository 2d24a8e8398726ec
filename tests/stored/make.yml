# Makes the synthetic files of a new format version N, which are then never rewritten. In an empty directory:
#     galmap run make.yml && tar czf version-N.tar.gz *.h5

mock:
  halos:
    hydro: {count: 300, output: scratch/hydro.h5}
    dark: {count: 100, output: scratch/dark.h5}
  spectra: {output: scratch/spectra}
  photometry: {count: 40, output: survey.h5}

features:
  halos: {path: scratch/dark.h5, format: galmap}
  output: features.h5

train:
  halos: {path: scratch/hydro.h5, format: galmap}
  inputs: [dm_mass, vmax, spin]
  targets: [stellar_mass, sfr, mag_r]
  trees: 5
  output: forest.h5

paint:
  halos: {path: features.h5, format: galmap}
  forest: forest.h5
  estimates: [draw, mean, quantiles]
  output: galaxies.h5

library:
  ssp: scratch/spectra/ssp_0.008.ised
  filters: {u: scratch/spectra/u.res, r: scratch/spectra/r.res, J: scratch/spectra/J.res, K: scratch/spectra/K.res}
  tau: [3.0e8, 3.0e9]
  age: {min: 1.0e8, max: 5.0e9, count: 8, spacing: log}
  ebv: [0, 0.2, 0.4]
  redshift: [0.8, 1.0, 1.2]
  output: library.h5

som:
  library: library.h5
  shape: [4, 3]
  output: som.h5

fit:
  som: som.h5
  photometry:
    path: survey.h5
    redshift: redshift
    unit: uJy
    bands: {u: [f_u, e_u], r: [f_r, e_r], J: [f_J, e_J], K: [f_K, e_K]}
  output: properties.h5
