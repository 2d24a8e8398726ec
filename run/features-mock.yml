# Computes a forest's inputs for a synthetic box, from Rockstar text and Consistent Trees files.
#     galmap run run/features-mock.yml

mock:
  halos:
    dark:
      count: 20000
      snapshots: 16
      rockstar: output/features-mock/out_0.list
      trees: output/features-mock/tree_0_0_0.dat

features:
  halos:
    path: output/features-mock/out_0.list
    format: rockstar
    merger_trees: output/features-mock/tree_0_0_0.dat
  environment: {side: 2, min_mass: 5.0e10}
  history: {major_ratio: 0.333333, min_mass: 5.0e10}
  carry: [vx, vy, vz, is_satellite, peak_mass, peak_vmax, formation_scale, local_density_8]
  output: output/features-mock/features.h5
