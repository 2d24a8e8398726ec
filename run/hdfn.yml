# Fits redshifts and masses in the Hubble Deep Field North, and compares the redshifts with
# spectroscopic ones.
#     galmap run run/hdfn.yml

library:
  ssp: ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
  filters:
    F300W: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 10}
    F450W: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 12}
    F606W: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 14}
    F814W: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 16}
    J: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 26}
    H: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 27}
    K: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 28}
  nebular: true
  redshift: {min: 0, max: 6, count: 151}
  output: output/hdfn/library.h5

som:
  library: output/hdfn/library.h5
  output: output/hdfn/som.h5

fit:
  som: output/hdfn/som.h5
  photometry:
    path: ../shared/data/sed/catalogs/hdfn_fastpp/hdfn_fs99.cat
    unit: {zero_point: 25}
    bands:
      F300W: [F10, E10]
      F450W: [F12, E12]
      F606W: [F14, E14]
      F814W: [F16, E16]
      J: [F26, E26]
      H: [F27, E27]
      K: [F28, E28]
  compare:
    path: ../shared/data/sed/catalogs/hdfn_fastpp/hdfn_fs99.cat
    columns: {redshift: z_spec}
  output: output/hdfn/properties.h5
