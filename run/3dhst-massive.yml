# Fits massive 3D-HST galaxies in COSMOS with the 13,776 models of Hemmati et al. (2019), and compares
# their masses with those from FAST. Galaxies outside 0.8 < z < 1.2 are flagged and not fitted.
#     galmap run run/3dhst-massive.yml

library:
  preset: paper
  ssp: ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised
  filters:
    u: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 88}
    B: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 78}
    V: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 79}
    r: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 81}
    ip: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 82}
    zp: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 83}
    Y: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 256}
    J: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 257}
    H: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 258}
    Ks: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 259}
    ch1: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 18}
    ch2: {file: ../shared/data/sed/filters/eazy/FILTER.RES.latest, number: 19}
  tau: {min: 3.16228e8, max: 1.0e10, count: 16, spacing: log}
  age: {min: 5.01187e7, max: 5.01187e9, count: 41, spacing: log}
  ebv: {min: 0, max: 1, count: 21}
  redshift: {min: 0.8, max: 1.2, count: 41}
  output: output/3dhst-massive/library.h5

som:
  library: output/3dhst-massive/library.h5
  shape: [80, 60]
  output: output/3dhst-massive/som.h5

fit:
  som: output/3dhst-massive/som.h5
  method: posterior
  error_floor: 0.05
  photometry:
    path: ../shared/data/sed/catalogs/3dhst/COSMOS_onek.cat
    id: id
    redshift:
      path: ../shared/data/sed/catalogs/3dhst/COSMOS_onek.fout
      column: z
    unit: {zero_point: 25}
    bands:  # `factor` is the zero-point correction, which this catalogue has not applied
      u: {flux: f_u_cosmos, error: e_u_cosmos, factor: 1.1624}
      B: {flux: f_b_cosmos, error: e_b_cosmos, factor: 0.9747}
      V: {flux: f_v_cosmos, error: e_v_cosmos, factor: 0.8055}
      r: {flux: f_rp_cosmos, error: e_rp_cosmos, factor: 0.8305}
      ip: {flux: f_ip_cosmos, error: e_ip_cosmos, factor: 1.2181}
      zp: {flux: f_zp_cosmos, error: e_zp_cosmos, factor: 0.8232}
      Y: {flux: f_uvista_y_cosmos, error: e_uvista_y_cosmos, factor: 0.9152}
      J: {flux: f_uvista_j_cosmos, error: e_uvista_j_cosmos, factor: 0.9284}
      H: {flux: f_uvista_h_cosmos, error: e_uvista_h_cosmos, factor: 0.986}
      Ks: {flux: f_uvista_ks_cosmos, error: e_uvista_ks_cosmos, factor: 0.958}
      ch1: [f_irac1_cosmos, e_irac1_cosmos]
      ch2: [f_irac2_cosmos, e_irac2_cosmos]
  compare:
    path: ../shared/data/sed/catalogs/3dhst/COSMOS_onek.fout
    columns: {log_stellar_mass: lmass}
  output: output/3dhst-massive/properties.h5
