# Measures on IllustrisTNG100-1 how much each input improves a forest of mass, dispersion and Vmax.
#     galmap train run/tng-further-inputs.yml

train:
  halos: {path: ../shared/data/halos/hydro/tng100-1_wholebox.hdf5, format: subfind}
  further_inputs: [is_satellite, local_density_1, local_density_4]
  targets: [stellar_mass, gas_mass, sfr, mag_g]
  trees: 20
  studies: [inputs]
  output: output/tng-further-inputs/forest.h5
