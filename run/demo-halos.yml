# Trains a forest on a small synthetic box that has galaxies, and paints a larger one that has none.
#     galmap run run/demo-halos.yml && galmap-plot output/demo/galaxies.h5

mock:
  halos:
    hydro: {count: 20000, snapshots: 8, output: output/demo/hydro.h5, trees: output/demo/hydro_trees.dat}
    dark: {count: 50000, snapshots: 8, rockstar: output/demo/out_0.list, trees: output/demo/dark_trees.dat}

train:
  halos: {path: output/demo/hydro.h5, format: galmap, merger_trees: output/demo/hydro_trees.dat}
  output: output/demo/forest.h5

paint:
  halos: {path: output/demo/out_0.list, format: rockstar, merger_trees: output/demo/dark_trees.dat}
  forest: output/demo/forest.h5
  estimates: [draw, mean, quantiles]
  output: output/demo/galaxies.h5
