# Paints the halos of IllustrisTNG100-1, and compares the projected correlation function, wp, with
# that of the simulation's own galaxies and with SDSS.
#     galmap run run/tng-clustering.yml
#     galmap clustering run/tng-clustering.yml --set clustering.output=output/tng-clustering/true.h5 \
#         --set clustering.catalogue.path=../shared/data/halos/hydro/tng100-1_wholebox.hdf5 \
#         --set clustering.catalogue.format=subfind
#     galmap-plot output/tng-clustering/painted.h5 --compare output/tng-clustering/true.h5 label=TNG100-1 \
#         --observed ../shared/data/halos/observed/clustering/table_1.dat columns=1,2,3 label=SDSS

train:
  halos: {path: ../shared/data/halos/hydro/tng100-1_wholebox.hdf5, format: subfind}
  output: output/tng-clustering/forest.h5

paint:
  # Only the halos that MDPL2 would resolve.
  halos: {path: ../shared/data/halos/hydro/tng100-1_wholebox.hdf5, format: subfind, select: {dm_mass: {min: 3.8e10}}}
  forest: output/tng-clustering/forest.h5
  estimates: [draw]
  unresolved_satellites: true
  output: output/tng-clustering/galaxies.h5

clustering:
  catalogue: {path: output/tng-clustering/galaxies.h5, format: galmap}
  select: {stellar_mass: {min: 6.3e9}}
  statistic: wp
  redshift_space: true
  bins: {min: 0.1, max: 20, count: 16, spacing: log}
  pi_max: 30
  output: output/tng-clustering/painted.h5
