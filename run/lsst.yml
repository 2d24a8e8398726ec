# Fits redshifts and masses to Rubin's six bands.
#     galmap run run/lsst.yml
#
# As written, this file fits a synthetic survey. For the real survey, remove `mock` and `compare`, and
# use the commented `photometry` block at the end. That block has not been run on real files.

library:
  ssp: &ssp ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
  filters: &filters
    u: ../shared/data/sed/filters/lsst/total_u.pb
    g: ../shared/data/sed/filters/lsst/total_g.pb
    r: ../shared/data/sed/filters/lsst/total_r.pb
    i: ../shared/data/sed/filters/lsst/total_i.pb
    z: ../shared/data/sed/filters/lsst/total_z.pb
    y: ../shared/data/sed/filters/lsst/total_y.pb
  nebular: true
  redshift: {min: 0, max: 6, count: 151}
  output: output/lsst/library.h5

mock:
  photometry:
    ssp: *ssp
    filters: *filters
    count: 2000
    redshift: {min: 0.05, max: 4}
    depth: 27
    output: output/lsst/survey.h5

som:
  library: output/lsst/library.h5
  output: output/lsst/som.h5

fit:
  som: output/lsst/som.h5
  output: output/lsst/properties.h5
  compare:
    path: output/lsst/survey.h5
    columns: {redshift: redshift, log_stellar_mass: true_log_stellar_mass}
  photometry:
    path: output/lsst/survey.h5
    unit: uJy
    bands:
      u: [f_u, e_u]
      g: [f_g, e_g]
      r: [f_r, e_r]
      i: [f_i, e_i]
      z: [f_z, e_z]
      y: [f_y, e_y]

  # The column `ebv` is from Schlegel et al. (1998), whose map overestimates the reddening. The bands'
  # coefficients include its recalibration (Schlafly & Finkbeiner 2011, Table 6).
  # photometry:
  #   path: data/lsst/*.parquet
  #   id: objectId
  #   unit: nJy
  #   milky_way: ebv
  #   bands:
  #     u: {flux: u_cModelFlux, error: u_cModelFluxErr, milky_way: 4.145}
  #     g: {flux: g_cModelFlux, error: g_cModelFluxErr, milky_way: 3.237}
  #     r: {flux: r_cModelFlux, error: r_cModelFluxErr, milky_way: 2.273}
  #     i: {flux: i_cModelFlux, error: i_cModelFluxErr, milky_way: 1.684}
  #     z: {flux: z_cModelFlux, error: z_cModelFluxErr, milky_way: 1.323}
  #     y: {flux: y_cModelFlux, error: y_cModelFluxErr, milky_way: 1.088}
