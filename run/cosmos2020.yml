# Fits redshifts, masses and rest-frame U, V and J to a sample of COSMOS2020, and compares the
# redshifts with spectroscopic ones.
#     galmap run run/cosmos2020.yml

library:
  ssp: ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
  filters:
    u_old: ../shared/data/sed/filters/cosmos2020/u_cfht.lowres
    u: ../shared/data/sed/filters/cosmos2020/u_new.pb
    g: ../shared/data/sed/filters/cosmos2020/gHSC.pb
    r: ../shared/data/sed/filters/cosmos2020/rHSC.pb
    i: ../shared/data/sed/filters/cosmos2020/iHSC.pb
    z: ../shared/data/sed/filters/cosmos2020/zHSC.pb
    y: ../shared/data/sed/filters/cosmos2020/yHSC.pb
    Y: ../shared/data/sed/filters/cosmos/Y.lowres
    J: ../shared/data/sed/filters/cosmos/J.lowres
    H: ../shared/data/sed/filters/cosmos/H.lowres
    K: ../shared/data/sed/filters/cosmos/K.lowres
    ch1: ../shared/data/sed/filters/cosmos/irac_ch1.res
    ch2: ../shared/data/sed/filters/cosmos/irac_ch2.res
    IB427: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 181}
    IB464: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 183}
    IB484: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 184}
    IB505: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 185}
    IB527: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 186}
    IB574: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 188}
    IB624: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 190}
    IB679: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 192}
    IB709: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 193}
    IB738: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 194}
    IB767: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 195}
    IB827: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 197}
  rest_filters:
    U: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 153}
    V: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 155}
    J: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 161}
  nebular: true
  redshift: {min: 0, max: 6, count: 151}
  output: output/cosmos2020/library.h5

som:
  library: output/cosmos2020/library.h5
  output: output/cosmos2020/som.h5

fit:
  som: output/cosmos2020/som.h5
  photometry:
    path: ../shared/data/sed/catalogs/cosmos2020/COSMOS_first100specz.fits
    unit: cgs
    bands:
      u_old: [f_cosmos/u_cfht.lowres, ferr_cosmos/u_cfht.lowres]
      u: [f_cosmos/u_new.pb, ferr_cosmos/u_new.pb]
      g: [f_hsc/gHSC.pb, ferr_hsc/gHSC.pb]
      r: [f_hsc/rHSC.pb, ferr_hsc/rHSC.pb]
      i: [f_hsc/iHSC.pb, ferr_hsc/iHSC.pb]
      z: [f_hsc/zHSC.pb, ferr_hsc/zHSC.pb]
      y: [f_hsc/yHSC.pb, ferr_hsc/yHSC.pb]
      Y: [f_vista/Y.lowres, ferr_vista/Y.lowres]
      J: [f_vista/J.lowres, ferr_vista/J.lowres]
      H: [f_vista/H.lowres, ferr_vista/H.lowres]
      K: [f_vista/K.lowres, ferr_vista/K.lowres]
      ch1: [f_cosmos/irac_ch1.lowres, ferr_cosmos/irac_ch1.lowres]
      ch2: [f_cosmos/irac_ch2.lowres, ferr_cosmos/irac_ch2.lowres]
      IB427: [f_cosmos/IB427.lowres, ferr_cosmos/IB427.lowres]
      IB464: [f_cosmos/IB464.lowres, ferr_cosmos/IB464.lowres]
      IB484: [f_cosmos/IB484.lowres, ferr_cosmos/IB484.lowres]
      IB505: [f_cosmos/IB505.lowres, ferr_cosmos/IB505.lowres]
      IB527: [f_cosmos/IB527.lowres, ferr_cosmos/IB527.lowres]
      IB574: [f_cosmos/IB574.lowres, ferr_cosmos/IB574.lowres]
      IB624: [f_cosmos/IB624.lowres, ferr_cosmos/IB624.lowres]
      IB679: [f_cosmos/IB679.lowres, ferr_cosmos/IB679.lowres]
      IB709: [f_cosmos/IB709.lowres, ferr_cosmos/IB709.lowres]
      IB738: [f_cosmos/IB738.lowres, ferr_cosmos/IB738.lowres]
      IB767: [f_cosmos/IB767.lowres, ferr_cosmos/IB767.lowres]
      IB827: [f_cosmos/IB827.lowres, ferr_cosmos/IB827.lowres]
  compare:
    path: ../shared/data/sed/catalogs/cosmos2020/COSMOS_first100specz.fits
    columns: {redshift: zspec}
  output: output/cosmos2020/properties.h5
