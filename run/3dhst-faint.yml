# Fits faint 3D-HST galaxies in COSMOS with the 13,776 models of Hemmati et al. (2019), and compares
# their masses with those from FAST. Galaxies outside 0.8 < z < 1.2 are flagged and not fitted.
#     galmap run run/3dhst-faint.yml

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
  output: output/3dhst-faint/library.h5

som:
  library: output/3dhst-faint/library.h5
  shape: [80, 60]
  output: output/3dhst-faint/som.h5

fit:
  som: output/3dhst-faint/som.h5
  method: posterior
  error_floor: 0.05
  photometry:
    path:
      - ../shared/data/sed/catalogs/3dhst/COSMOS_td.cat
      - ../shared/data/sed/catalogs/3dhst/COSMOS_td_new_supp.cat
    id: id
    redshift:
      path:
        - ../shared/data/sed/catalogs/3dhst/COSMOS_td.fout
        - ../shared/data/sed/catalogs/3dhst/COSMOS_td_new_supp.fout
      column: z
    unit: {zero_point: 25}
    bands:
      u: [f_u_cosmos, e_u_cosmos]
      B: [f_b_cosmos, e_b_cosmos]
      V: [f_v_cosmos, e_v_cosmos]
      r: [f_rp_cosmos, e_rp_cosmos]
      ip: [f_ip_cosmos, e_ip_cosmos]
      zp: [f_zp_cosmos, e_zp_cosmos]
      Y: [f_uvista_y_cosmos, e_uvista_y_cosmos]
      J: [f_uvista_j_cosmos, e_uvista_j_cosmos]
      H: [f_uvista_h_cosmos, e_uvista_h_cosmos]
      Ks: [f_uvista_ks_cosmos, e_uvista_ks_cosmos]
      ch1: [f_irac1_cosmos, e_irac1_cosmos]
      ch2: [f_irac2_cosmos, e_irac2_cosmos]
  compare:
    path:
      - ../shared/data/sed/catalogs/3dhst/COSMOS_td.fout
      - ../shared/data/sed/catalogs/3dhst/COSMOS_td_new_supp.fout
    columns: {log_stellar_mass: lmass}
  output: output/3dhst-faint/properties.h5
