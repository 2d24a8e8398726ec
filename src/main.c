/* The command line, and the process's state: MPI, signal handlers and the exit status. */
#include <getopt.h>
#include <signal.h>
#include <unistd.h>

#include "galmap/core/log.h"
#include "galmap/core/number_text.h"
#include "galmap/core/temporary_files.h"
#include "galmap/core/version.h"
#include "galmap/io/h5.h"
#include "galmap/parallel/affinity.h"
#include "galmap/parallel/comm_mpi.h"
#include "galmap/parallel/stop_monitor.h"
#include "galmap/stages/help.h"
#include "galmap/stages/job.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#else
#define __lsan_disable()
#define __lsan_enable()
#define __lsan_do_leak_check()
#endif

static const struct option OPTIONS[] = {
    {"set", required_argument, nullptr, 's'},
    {"threads", required_argument, nullptr, 't'},
    {"dry-run", no_argument, nullptr, 'd'},
    {"resume", no_argument, nullptr, 'r'},
    {"help", no_argument, nullptr, 'h'},
    {"reference", no_argument, nullptr, 'R'},
    {"version", no_argument, nullptr, 'V'},
    {"serial", no_argument, nullptr, 'S'},
    {},
};

/* These are static because the signal and fatal handlers use them. */
static struct stop_monitor stop_monitor;
static struct temporary_files temporary_files;
static struct comm *world;

static void handle_signal(int number)
{
    if (number == SIGUSR1 || (number == SIGTERM && stop_monitor.defers_sigterm)) {
        stop_monitor.is_signalled = 1;
        return;
    }
    temporary_files_unlink_all(&temporary_files);
    signal(number, SIG_DFL);
    raise(number);
}

static void install_signal_handlers()
{
    const struct sigaction action = {.sa_handler = handle_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    /* A signal that nohup or the shell ignores stays ignored. */
    for (const int *number = (const int[]){SIGINT, SIGHUP, SIGPIPE, 0}; *number; number++)
        if (signal(*number, SIG_IGN) != SIG_IGN)
            sigaction(*number, &action, nullptr);
    /* A write past the file size limit then fails with EFBIG, which gets a message. */
    signal(SIGXFSZ, SIG_IGN);
}

static void abort_job()
{
    temporary_files_unlink_all(&temporary_files);
    if (comm_get_size(world) > 1)
        MPI_Abort(MPI_COMM_WORLD, STATUS_FAILED);
}

/* An MPI rank reaches its peers through PMI or PMIx, whose variables every launcher sets. Without
 * them, or a Slurm or Cray job step, the process is alone and uses the serial context. */
static bool has_process_manager()
{
    static const char *const prefixes[] = {
        "PMI", "OMPI_COMM_WORLD_", "PALS_", "SLURM_STEP_ID=", "ALPS_APP_PE=", "MPIRUN_RANK="};
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (!strncmp(*variable, prefixes[i], strlen(prefixes[i])))
                return true;
    return false;
}

static bool initialise_mpi(struct error *error)
{
    int thread_level;
    /* Open MPI leaks strings here whose stack traces end in libc, so no suppression matches. */
    __lsan_disable();
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &thread_level);
    __lsan_enable();
    world = comm_new(MPI_COMM_WORLD);
    return thread_level >= MPI_THREAD_FUNNELED ||
           error_set(error,
                     "MPI_Init_thread provided thread level %d, but MPI_THREAD_FUNNELED (%d) is "
                     "required; use an MPI built with thread support",
                     thread_level, MPI_THREAD_FUNNELED);
}

static void finalise_mpi()
{
    /* Checked now, because MPI_Finalize unloads the modules that the suppressions name. */
    __lsan_do_leak_check();
    comm_barrier(world);
    comm_free(MOVE_POINTER(world));
    MPI_Finalize();
}

static bool parse_thread_count(const char *text, int *thread_count, struct error *error)
{
    int64_t value;
    if (!parse_int64(text, strchr(text, '\0'), &value) || value < 1 || value > MAX_THREAD_COUNT)
        return error_set(error, "--threads %s: give an integer from 1 to %d", text,
                         MAX_THREAD_COUNT);
    *thread_count = (int)value;
    return true;
}

struct command_line {
    struct job_command command;
    int information_option; /* 'h', 'R' or 'V' if the command only requests that text, else 0 */
    bool is_serial;
};

static bool parse_command_line(int argc, char **argv, struct command_line *line,
                               struct error *error)
{
    struct job_command *command = &line->command;
    for (int option;
         !error->status && (option = getopt_long(argc, argv, ":h", OPTIONS, nullptr)) != -1;) {
        if (option == 's')
            command->overrides.items[command->overrides.count++] = optarg;
        else if (option == 't')
            parse_thread_count(optarg, &command->thread_count, error);
        else if (option == 'd')
            command->is_dry_run = true;
        else if (option == 'r')
            command->is_resuming = true;
        else if (option == 'S')
            line->is_serial = true;
        else if (option == ':' || option == '?')
            error_set(error, "%s %s; see `galmap --help`", argv[optind - 1],
                      option == ':' ? "needs a value" : "is not an option");
        else
            line->information_option = option;
    }
    if (error->status || (optind < argc && !job_find_stage(argv[optind], &command->stage, error)))
        return false;
    if (line->information_option)
        return true;
    if (argc - optind != 2)
        return error_set(error, "give one stage and one parameter file; see `galmap --help`");
    command->parameter_path = argv[optind + 1];
    return true;
}

static void print_information(int option, const struct stage *stage)
{
    if (option == 'h')
        help_print_usage(stage);
    else if (option == 'R')
        help_print_reference();
    else
        printf("galmap %s (%s)\n", version_number, version_revision);
}

static void run_command_line(const struct context *context, const struct command_line *line,
                             struct error *error)
{
    if (!line->information_option)
        job_run_command(context, &line->command, error);
    else if (comm_is_root(context->comm))
        print_information(line->information_option, line->command.stage);
}

static void report_error(const struct context *context, struct error *error)
{
    /* Messages quote the input, whose control characters must not reach the terminal. */
    for (char *character = error->message; *character; character++)
        if ((unsigned char)*character < ' ')
            *character = '?';
    if (error->status == STATUS_CHECKPOINT)
        log_info(context, "%s", error->message);
    else if (error->status && comm_is_root(context->comm))
        fprintf(stderr, "galmap: error: %s\n", error->message);
}

int main(int argc, char **argv)
{
    /* Signals come first, because starting MPI can take minutes. */
    install_signal_handlers();
    fatal_set_handler(abort_job);
    h5_initialise_library();
    temporary_files.scratch_directory = getenv("TMPDIR");
    struct error error = {};
    AUTO_FREE const char **overrides = NEW(const char *, argc);
    struct command_line line = {.command.overrides = {0, overrides}};
    parse_command_line(argc, argv, &line, &error);
    if (!line.is_serial && has_process_manager())
        initialise_mpi(&error);

    const struct log log = {comm_is_root(world) ? stdout : nullptr, clock_get_seconds()};
    stop_monitor.start_time = log.start_time;
    const struct context context = {.comm = world,
                                    .thread_count = 1,
                                    .log = &log,
                                    .stop_monitor = &stop_monitor,
                                    .temporary_files = &temporary_files};
    if (!error.status)
        run_command_line(&context, &line, &error);
    report_error(&context, &error);

    fflush(nullptr);
    temporary_files_unlink_all(&temporary_files);
    temporary_files_free(&temporary_files);
    if (world)
        finalise_mpi();
    return error.status;
}
