# Makes a mock survey of one LSST field. It trains on IllustrisTNG100-1, paints MultiDark-Planck 2
# (MDPL2), builds a light cone, observes it at ten-year depth, and compares a fit with the truth.
#     mpirun -np 64 galmap run run/mdpl2-lsst.yml
#
# "With real data" in doc/tutorial-painting.md says where to get the files under data/. Run its query
# once for each directory data/mdpl2/z*, at the nearest snapshot within the training range, z = 0 to 3.
# This file has not been run on those catalogues.

train:
  halos:
    - {path: data/tng100/fof_subhalo_tab_099.*.hdf5, format: subfind}    # z = 0
    - {path: data/tng100/fof_subhalo_tab_067.*.hdf5, format: subfind}    # z = 0.5
    - {path: data/tng100/fof_subhalo_tab_050.*.hdf5, format: subfind}    # z = 1
    - {path: data/tng100/fof_subhalo_tab_033.*.hdf5, format: subfind}    # z = 2
    - {path: data/tng100/fof_subhalo_tab_025.*.hdf5, format: subfind}    # z = 3
  output: output/mdpl2-lsst/forest.h5

paint:
  halos:
    - path: data/mdpl2/z0.1/*.csv
      <<: &mdpl2 {format: cosmosim, h: 0.6777, box_size: 1000, particle_mass: 1.51e9}
    - {path: data/mdpl2/z0.4/*.csv, <<: *mdpl2}
    - {path: data/mdpl2/z0.7/*.csv, <<: *mdpl2}
    - {path: data/mdpl2/z1.1/*.csv, <<: *mdpl2}
    - {path: data/mdpl2/z1.7/*.csv, <<: *mdpl2}
    - {path: data/mdpl2/z2.5/*.csv, <<: *mdpl2}
  forest: output/mdpl2-lsst/forest.h5
  estimates: [draw]
  output: &snapshots
    - output/mdpl2-lsst/galaxies_z0.1.h5
    - output/mdpl2-lsst/galaxies_z0.4.h5
    - output/mdpl2-lsst/galaxies_z0.7.h5
    - output/mdpl2-lsst/galaxies_z1.1.h5
    - output/mdpl2-lsst/galaxies_z1.7.h5
    - output/mdpl2-lsst/galaxies_z2.5.h5

lightcone:
  catalogues: *snapshots
  omega_m: &omega_m 0.307115    # a CosmoSim file does not state it
  redshift: {min: 0, max: 3}
  ra: {min: 148.55, max: 151.65}
  dec: {min: 0.65, max: 3.75}
  select: {stellar_mass: {min: 1e8}}
  output: output/mdpl2-lsst/cone.h5

library:
  ssp: ../shared/data/sed/bc03/ssp_2003/bc2003_lr_m?2_chab_ssp.ised
  filters:
    u: ../shared/data/sed/filters/lsst/total_u.pb
    g: ../shared/data/sed/filters/lsst/total_g.pb
    r: ../shared/data/sed/filters/lsst/total_r.pb
    i: ../shared/data/sed/filters/lsst/total_i.pb
    z: ../shared/data/sed/filters/lsst/total_z.pb
    y: ../shared/data/sed/filters/lsst/total_y.pb
  redshift: {min: 0, max: 4, count: 101}
  cosmology: {h: 0.6777, omega_m: *omega_m}
  output: output/mdpl2-lsst/library.h5

som:
  library: output/mdpl2-lsst/library.h5
  output: output/mdpl2-lsst/som.h5

observe:
  galaxies: output/mdpl2-lsst/cone.h5
  library: output/mdpl2-lsst/library.h5
  depth: {u: 26.1, g: 27.4, r: 27.5, i: 26.8, z: 26.1, y: 24.9}
  magnitude_limit: {i: 25.3}
  output: output/mdpl2-lsst/survey.h5

fit:
  som: output/mdpl2-lsst/som.h5
  photometry:
    path: output/mdpl2-lsst/survey.h5
    unit: uJy
    bands:
      u: [f_u, e_u]
      g: [f_g, e_g]
      r: [f_r, e_r]
      i: [f_i, e_i]
      z: [f_z, e_z]
      y: [f_y, e_y]
    carry: [ra, dec]
  compare:
    path: output/mdpl2-lsst/survey.h5
    columns: {redshift: redshift, log_stellar_mass: true_log_stellar_mass}
  output: output/mdpl2-lsst/properties.h5
