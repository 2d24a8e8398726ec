# Trains on IllustrisTNG100-1 at z = 0, and paints MultiDark-Planck 2.
# "With real data" in doc/tutorial-painting.md says where to get the files under data/.
#     mpirun -np 8 galmap run run/mdpl2.yml

train:
  halos:
    path: data/tng100/fof_subhalo_tab_099.*.hdf5
    format: subfind
  output: output/mdpl2/forest.h5

paint:
  halos:
    path: data/mdpl2/*.csv
    format: cosmosim
    h: 0.6777             # a CosmoSim file has no header with these three values
    box_size: 1000
    particle_mass: 1.51e9
  forest: output/mdpl2/forest.h5
  estimates: [draw]
  output: output/mdpl2/galaxies.h5
