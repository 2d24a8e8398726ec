/* Synthetic filter curves for demonstrations and tests. They are not valid for science. */
#pragma once

#include "galmap/sed/filter.h"

/* 12 broad bands, u to ch2, then 18 medium bands, m1 to m18. */
constexpr int MOCK_FILTER_COUNT = 30;

/* Local. The first `filter_count` filters. Release the result with filter_set_free. */
struct filter_set mock_build_filters(size_t filter_count);
