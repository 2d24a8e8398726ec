/* The identity of this build. */
#pragma once

extern const char version_number[], version_revision[], version_compiler[], version_flags[];
