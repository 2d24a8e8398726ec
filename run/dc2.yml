# Fits redshifts and masses to LSST's six bands in the DC2 simulation, and compares the redshifts
# with the true ones.
#     galmap run run/dc2.yml
#
# In this catalogue a non-detection has magnitude 99, and its error column holds the 1-sigma depth.

library:
  ssp:
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m42_chab_ssp.ised
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m62_chab_ssp.ised
  filters:
    u: ../shared/data/sed/filters/dc2/DC2LSST_u.res
    g: ../shared/data/sed/filters/dc2/DC2LSST_g.res
    r: ../shared/data/sed/filters/dc2/DC2LSST_r.res
    i: ../shared/data/sed/filters/dc2/DC2LSST_i.res
    z: ../shared/data/sed/filters/dc2/DC2LSST_z.res
    y: ../shared/data/sed/filters/dc2/DC2LSST_y.res
  redshift: {min: 0, max: 6, count: 151}
  output: output/dc2/library.h5

som:
  library: output/dc2/library.h5
  output: output/dc2/som.h5

fit:
  som: output/dc2/som.h5
  photometry:
    path: &catalogue ../shared/data/sed/catalogs/dc2/test_dc2_validation_9816.hdf5
    unit: AB
    depth_sigma: 1
    bands:
      u: [mag_u_lsst, mag_err_u_lsst]
      g: [mag_g_lsst, mag_err_g_lsst]
      r: [mag_r_lsst, mag_err_r_lsst]
      i: [mag_i_lsst, mag_err_i_lsst]
      z: [mag_z_lsst, mag_err_z_lsst]
      y: [mag_y_lsst, mag_err_y_lsst]
  compare:
    path: *catalogue
    columns: {redshift: redshift}
  output: output/dc2/properties.h5
