/* Linear trends. A forest alone is constant within a leaf and outside its training range. */
#pragma once

#include "galmap/paint/model.h"

/* Collective. Fits the trends of a model whose single forest is trained and still distributed. */
void trend_fit_slopes(const struct context *context, struct paint_model *model);
