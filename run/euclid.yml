# Fits redshifts and masses to Euclid's four bands and Rubin's ugriz.
#     galmap run run/euclid.yml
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
    VIS: ../shared/data/sed/filters/euclid/VISriz.pb
    Y: ../shared/data/sed/filters/euclid/NISPY.pb
    J: ../shared/data/sed/filters/euclid/NISPJ.pb
    H: ../shared/data/sed/filters/euclid/NISPH.pb
  nebular: true
  redshift: {min: 0, max: 6, count: 151}
  output: output/euclid/library.h5

mock:
  photometry:
    ssp: *ssp
    filters: *filters
    count: 2000
    redshift: {min: 0.05, max: 4}
    depth: 25.5
    output: output/euclid/survey.h5

som:
  library: output/euclid/library.h5
  output: output/euclid/som.h5

fit:
  som: output/euclid/som.h5
  output: output/euclid/properties.h5
  compare:
    path: output/euclid/survey.h5
    columns: {redshift: redshift, log_stellar_mass: true_log_stellar_mass}
  photometry:
    path: output/euclid/survey.h5
    unit: uJy
    bands:
      u: [f_u, e_u]
      g: [f_g, e_g]
      r: [f_r, e_r]
      i: [f_i, e_i]
      z: [f_z, e_z]
      VIS: [f_VIS, e_VIS]
      Y: [f_Y, e_Y]
      J: [f_J, e_J]
      H: [f_H, e_H]

  # photometry:
  #   path: data/euclid/EUC_MER_FINAL-CAT_*.fits
  #   id: OBJECT_ID
  #   unit: uJy
  #   milky_way: GAL_EBV
  #   bands:
  #     u: [FLUX_U_EXT_LSST_SERSIC, FLUXERR_U_EXT_LSST_SERSIC]
  #     g: [FLUX_G_EXT_LSST_SERSIC, FLUXERR_G_EXT_LSST_SERSIC]
  #     r: [FLUX_R_EXT_LSST_SERSIC, FLUXERR_R_EXT_LSST_SERSIC]
  #     i: [FLUX_I_EXT_LSST_SERSIC, FLUXERR_I_EXT_LSST_SERSIC]
  #     z: [FLUX_Z_EXT_LSST_SERSIC, FLUXERR_Z_EXT_LSST_SERSIC]
  #     VIS: [FLUX_VIS_SERSIC, FLUXERR_VIS_SERSIC]
  #     Y: [FLUX_Y_SERSIC, FLUXERR_Y_SERSIC]
  #     J: [FLUX_J_SERSIC, FLUXERR_J_SERSIC]
  #     H: [FLUX_H_SERSIC, FLUXERR_H_SERSIC]
