# Repeats the analysis of Hemmati et al. (2019): COSMOS2015 (Laigle et al. 2016) at 0.8 < z < 1.2.
# "With real data" in doc/tutorial-fitting.md says where to get the files under data/.
#     galmap run run/cosmos2015.yml
#
# This file has not been run on the real catalogue. Check the column names, extinction coefficients
# and offsets against the catalogue's README. Stars are fitted too: select TYPE 0 afterwards.

library:
  preset: paper
  ssp: data/bc03/bc2003_lr_m52_chab_ssp.ised
  filters:
    u: data/filters/u_megaprime_sagem.res
    B: data/filters/B_subaru.res
    V: data/filters/V_subaru.res
    r: data/filters/r_subaru.res
    ip: data/filters/i_subaru.res
    zpp: data/filters/suprime_FDCCD_z.res
    Y: data/filters/Y.lowres
    J: data/filters/J.lowres
    H: data/filters/H.lowres
    Ks: data/filters/K.lowres
    ch1: data/filters/irac_ch1.res
    ch2: data/filters/irac_ch2.res
  age: {min: 5.01187e7, max: 5.01187e9, count: 41, spacing: log}
  redshift: {min: 0.8, max: 1.2, count: 41}
  output: output/cosmos2015/library.h5

som:
  library: output/cosmos2015/library.h5
  output: output/cosmos2015/som.h5

fit:
  som: output/cosmos2015/som.h5
  method: posterior  # `paper` is the method of Hemmati et al.
  photometry:
    path: data/COSMOS2015.fits
    id: NUMBER
    redshift: PHOTOZ
    unit: AB
    bands:
      u: {flux: u_MAG_APER3, error: u_MAGERR_APER3}
      B: {flux: B_MAG_APER3, error: B_MAGERR_APER3, milky_way: 4.02, offset: -0.146}
      V: {flux: V_MAG_APER3, error: V_MAGERR_APER3, milky_way: 3.117, offset: 0.117}
      r: {flux: r_MAG_APER3, error: r_MAGERR_APER3, milky_way: 2.66, offset: 0.012}
      ip: {flux: ip_MAG_APER3, error: ip_MAGERR_APER3, milky_way: 1.991, offset: -0.02}
      zpp: {flux: zpp_MAG_APER3, error: zpp_MAGERR_APER3, milky_way: 1.461, offset: 0.084}
      Y: {flux: Y_MAG_APER3, error: Y_MAGERR_APER3, milky_way: 1.211, offset: -0.001}
      J: {flux: J_MAG_APER3, error: J_MAGERR_APER3, milky_way: 0.871, offset: -0.017}
      H: {flux: H_MAG_APER3, error: H_MAGERR_APER3, milky_way: 0.563, offset: -0.055}
      Ks: {flux: Ks_MAG_APER3, error: Ks_MAGERR_APER3, milky_way: 0.364, offset: 0.001}
      ch1: {flux: SPLASH_1_MAG, error: SPLASH_1_MAGERR, milky_way: 0.162, offset: 0.025}
      ch2: {flux: SPLASH_2_MAG, error: SPLASH_2_MAGERR, milky_way: 0.111, offset: 0.005}
    aperture:  # corrects to total magnitudes; the IRAC magnitudes are already total
      column: OFFSET
      kind: magnitude
      bands: [u, B, V, r, ip, zpp, Y, J, H, Ks]
    milky_way: EBV
  compare:
    path: data/COSMOS2015.fits
    id: NUMBER
    columns: {log_stellar_mass: MASS_MED}
  output: output/cosmos2015/properties.h5
