# Computes the merger histories of 84 real MDPL2 clusters, from a CosmoSim query.
#     galmap features run/features-mdpl2-trees.yml

features:
  halos:
    path: ../shared/data/halos/cosmosim/mdpl2_trees_four.csv
    format: cosmosim
    h: 0.6777             # a CosmoSim file has no header with these three values
    box_size: 1000
    particle_mass: 1.51e9
    partial: true         # the query's mass cut removed some halos that the trees refer to
  history: {min_mass: 1.25e14}   # the query's cut of 1e14 Msun/h, converted to dm_mass
  inputs: [dm_mass, velocity_dispersion, vmax, spin, mergers, major_mergers, last_major_ratio]
  output: output/features-mdpl2-trees/features.h5
