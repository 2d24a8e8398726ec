# Repeats the analysis of Jo and Kim (2019) on the whole IllustrisTNG100-1 box. It applies their cuts,
# finds the best combination of their improvements for each target, and computes the data for their
# Table 2 and Figures 2, 3 and 7 to 9.
#     galmap train run/tng-paper.yml && galmap-plot output/tng-paper/forest.h5

train:
  # Add `merger_trees` for the history inputs.
  halos: {path: ../shared/data/halos/hydro/tng100-1_wholebox.hdf5, format: subfind}
  method: paper
  targets: [gas_mass, stellar_mass, bh_mass, sfr, metallicity, mag_g]
  studies: [ablation, importances, learning_curves, bands]
  # To plot the importance of each input against redshift, add:
  # snapshots:
  #   - {path: groups_050/fof_subhalo_tab_050.*.hdf5, format: subfind}
  #   - {path: groups_033/fof_subhalo_tab_033.*.hdf5, format: subfind}
  output: output/tng-paper/forest.h5
