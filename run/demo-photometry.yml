# Builds a library and a map from synthetic spectra and filters, and fits a synthetic survey.
#     galmap run run/demo-photometry.yml && galmap-plot output/demo/properties.h5

mock:
  spectra: {output: output/demo/spectra}
  photometry: {count: 20000, missing: 0.03, output: output/demo/survey.h5}

library:
  preset: paper
  ssp: output/demo/spectra/ssp_0.008.ised
  filters:
    u: output/demo/spectra/u.res
    B: output/demo/spectra/B.res
    V: output/demo/spectra/V.res
    r: output/demo/spectra/r.res
    i: output/demo/spectra/i.res
    z: output/demo/spectra/z.res
    Y: output/demo/spectra/Y.res
    J: output/demo/spectra/J.res
    H: output/demo/spectra/H.res
    K: output/demo/spectra/K.res
    ch1: output/demo/spectra/ch1.res
    ch2: output/demo/spectra/ch2.res
  age: {min: 5.01187e7, max: 6.30957e9, count: 43, spacing: log}
  redshift: {min: 0.8, max: 1.2, count: 21}
  output: output/demo/library.h5

som:
  library: output/demo/library.h5
  shape: [80, 60]
  output: output/demo/som.h5

fit:
  som: output/demo/som.h5
  photometry:
    path: output/demo/survey.h5
    redshift: redshift
    unit: uJy
    bands:
      u: [f_u, e_u]
      B: [f_B, e_B]
      V: [f_V, e_V]
      r: [f_r, e_r]
      i: [f_i, e_i]
      z: [f_z, e_z]
      Y: [f_Y, e_Y]
      J: [f_J, e_J]
      H: [f_H, e_H]
      K: [f_K, e_K]
      ch1: [f_ch1, e_ch1]
      ch2: [f_ch2, e_ch2]
  compare:
    path: output/demo/survey.h5
    columns: {log_stellar_mass: true_log_stellar_mass}
  output: output/demo/properties.h5
