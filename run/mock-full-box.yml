# Paints all 13 default properties onto a synthetic box of MDPL2's size. It writes 19 GB.
#     mpirun -np 2 galmap run run/mock-full-box.yml

mock:
  halos:
    hydro: {count: 300000, output: output/mock-full-box/hydro.h5}
    dark: {count: 127000000, box_size: 1000, output: output/mock-full-box/dark.h5}

train:
  halos: {path: output/mock-full-box/hydro.h5, format: galmap}
  output: output/mock-full-box/forest.h5

paint:
  halos: {path: output/mock-full-box/dark.h5, format: galmap}
  forest: output/mock-full-box/forest.h5
  estimates: [draw]
  output: output/mock-full-box/galaxies.h5
