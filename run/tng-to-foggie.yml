# Trains on the whole IllustrisTNG100-1 box, and paints a dark-matter-only box of 25 Mpc/h.
#     galmap run run/tng-to-foggie.yml && galmap-plot output/tng/foggie.h5

train:
  halos: {path: ../shared/data/halos/hydro/tng100-1_wholebox.hdf5, format: subfind}
  output: output/tng/forest.h5

paint:
  halos: {path: ../shared/data/halos/rockstar/foggie_z0/out_0.list, format: rockstar}
  forest: output/tng/forest.h5
  estimates: [draw, mean, quantiles]
  output: output/tng/foggie.h5
