# Trains on a table that has its own column names and units: IllustrisTNG's central galaxies.
# They were selected by stellar mass, so the forest suits halos above about 3e11 Msun.
#     galmap run run/tng-centrals-to-foggie.yml

train:
  halos:
    path: ../shared/data/halos/hydro/tng100-1_centrals.csv
    format: table
    h: 0.6774
    box_size: 75
    redshift: 0
    columns:
      id: SubfindID
      dm_mass: {name: mass_dm, unit: 1e10 Msun/h}
      velocity_dispersion: veldisp
      gas_mass: {name: mass_gas, unit: 1e10 Msun/h}
      stellar_mass: {name: mass_star, unit: 1e10 Msun/h}
      bh_mass: {name: mass_type5, unit: 1e10 Msun/h}
  output: output/tng-centrals/forest.h5

paint:
  halos: {path: ../shared/data/halos/rockstar/foggie_z0/out_0.list, format: rockstar}
  forest: output/tng-centrals/forest.h5
  output: output/tng-centrals/foggie.h5
