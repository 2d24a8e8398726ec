/* Error reporting.
 *
 * A fallible function takes a struct error last, and returns false or nullptr after setting it.
 * A collective function fails on every rank with the same error (see comm_check_error).
 */
#pragma once

#define PRINTF_LIKE(format_index, first_argument)                                                  \
    __attribute__((format(printf, format_index, first_argument)))

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_INPUT = 2,
    STATUS_CHECKPOINT = 3,
};

/* Initialise with {}. Each thread needs a separate one. */
struct error {
    enum exit_status status; /* non-zero once set */
    char message[2048];
};

/* The setters keep the first error only, and return false, for `return error_set(...)`. */

/* Invalid input, as "FILE:LINE: cause; remedy" without a full stop. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* A failure of the system rather than of the input, such as a full disk. */
bool error_set_system(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* A requested stop, after which --resume continues. The message is logged as information. */
bool error_set_checkpoint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Copies `source` to `error` if `source` is set and `error` is not. Returns whether `error` is
 * still clear. */
bool error_merge(struct error *error, const struct error *source);

/* Prepends "PREFIX: " to the message of an error that is set. Returns false. */
bool error_add_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* For bugs and exhausted memory only: prints the message, calls the handler and exits with
 * STATUS_FAILED. Any one rank may call it. */
[[noreturn]] void fatal(const char *format, ...) PRINTF_LIKE(1, 2);

/* Registers the function through which fatal aborts the other ranks. */
void fatal_set_handler(void (*abort_job)());
