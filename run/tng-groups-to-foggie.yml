# Trains on IllustrisTNG's groups and clusters, and paints a dark-matter-only box of 25 Mpc/h.
#     galmap run run/tng-groups-to-foggie.yml

train:
  halos: {path: ../shared/data/halos/hydro/tng100-1_groups_repacked.hdf5, format: subfind}
  # This file holds only the densest parts of the box, so the environment inputs are left out.
  inputs: [dm_mass, velocity_dispersion, vmax, spin]
  output: output/tng-groups/forest.h5

paint:
  halos: {path: ../shared/data/halos/rockstar/foggie_z0/out_0.list, format: rockstar}
  forest: output/tng-groups/forest.h5
  estimates: [draw, mean, quantiles]
  output: output/tng-groups/foggie.h5
