#include "galmap/core/version.h"

const char version_number[] = VERSION;
const char version_revision[] = REVISION;
const char version_compiler[] = __VERSION__;
const char version_flags[] = BUILD_FLAGS;
