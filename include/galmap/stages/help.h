/* Documentation generated from the parameter schema and the column definitions. */
#pragma once

struct stage;

/* Prints the keys of `stage`, or the usage if it is nullptr. */
void help_print_usage(const struct stage *stage);

/* Prints doc/reference.md. */
void help_print_reference();
