# Trains on IllustrisTNG100-1's central galaxies at z = 0, 2 and 3, and paints halos at z = 0 and 1.
#     galmap run run/tng-snapshots.yml && galmap-plot output/tng-snapshots/forest.h5

train:
  halos:
    - path: ../shared/data/halos/hydro/tng100-1_centrals_z0.hdf5
      redshift: 0
      <<: &table
        format: table
        h: 0.6774
        box_size: 75
        dm_fraction: 1
        columns:
          id: galID
          x: {name: gal_x, unit: Mpc}
          y: {name: gal_y, unit: Mpc}
          z: {name: gal_z, unit: Mpc}
          dm_mass: mh
          stellar_mass: ms
          gas_mass: mg
          bh_mass: mbh
    - {path: ../shared/data/halos/hydro/tng100-1_centrals_z2.hdf5, redshift: 2, <<: *table}
    - {path: ../shared/data/halos/hydro/tng100-1_centrals_z3.hdf5, redshift: 3, <<: *table}
  studies: [importances]
  output: output/tng-snapshots/forest.h5

paint:
  halos:
    - {path: ../shared/data/halos/hydro/tng100-1_centrals_z0.hdf5, redshift: 0, <<: *table}
    - {path: ../shared/data/halos/hydro/tng100-1_centrals_z1.hdf5, redshift: 1, <<: *table}
  forest: output/tng-snapshots/forest.h5
  output: [output/tng-snapshots/galaxies_z0.h5, output/tng-snapshots/galaxies_z1.h5]
