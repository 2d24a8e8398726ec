/* Finds the files of a partitioned Parquet table, such as a HATS catalogue. */
#pragma once

#include <glob.h>

/* Appends the partitions below `directory`; of a HATS collection, those of its primary table.
 * Returns whether there is any. */
bool partitions_find_files(const char *directory, glob_t *matches);

/* Removes the files of a HATS catalogue that repeat or summarise its rows, unless no other file
 * would remain. */
void partitions_remove_auxiliary_files(glob_t *matches);
