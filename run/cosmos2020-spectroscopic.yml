# Fits redshifts and masses to eleven bands of COSMOS2020, and compares the redshifts with 9,260
# spectroscopic ones.
#     galmap run run/cosmos2020-spectroscopic.yml
#
# The catalogue is an input file for LePhare. It has no header, so its columns are named by number.
# They are the id, 30 pairs of flux and error, LePhare's context, the spectroscopic redshift and its
# quality flag. The fluxes are in 2" apertures, so the masses are not total masses.

library:
  ssp:
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m42_chab_ssp.ised
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
    - ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m62_chab_ssp.ised
  filters:
    u: ../shared/data/sed/filters/cosmos2020/u_new.pb
    g: ../shared/data/sed/filters/cosmos2020/gHSC.pb
    r: ../shared/data/sed/filters/cosmos2020/rHSC.pb
    i: ../shared/data/sed/filters/cosmos2020/iHSC.pb
    z: ../shared/data/sed/filters/cosmos2020/zHSC.pb
    y: ../shared/data/sed/filters/cosmos2020/yHSC.pb
    J: ../shared/data/sed/filters/cosmos2020/J.lowres
    H: ../shared/data/sed/filters/cosmos2020/H.lowres
    K: ../shared/data/sed/filters/cosmos2020/K.lowres
    ch1: ../shared/data/sed/filters/cosmos2020/irac_ch1.lowres
    ch2: ../shared/data/sed/filters/cosmos2020/irac_ch2.lowres
  redshift: {min: 0, max: 6, count: 151}
  output: output/cosmos2020-spectroscopic/library.h5

som:
  library: output/cosmos2020-spectroscopic/library.h5
  output: output/cosmos2020-spectroscopic/som.h5

fit:
  som: output/cosmos2020-spectroscopic/som.h5
  photometry:
    path: &catalogue ../shared/data/sed/catalogs/cosmos2020/COSMOS_half.in.gz
    id: "1"
    unit: cgs
    bands:
      u: ["4", "5"]
      g: ["6", "7"]
      r: ["8", "9"]
      i: ["10", "11"]
      z: ["12", "13"]
      y: ["14", "15"]
      J: ["18", "19"]
      H: ["20", "21"]
      K: ["22", "23"]
      ch1: ["54", "55"]
      ch2: ["56", "57"]
  compare:
    path: *catalogue
    id: "1"
    columns: {redshift: "63"}
  output: output/cosmos2020-spectroscopic/properties.h5
