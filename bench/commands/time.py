"""`bench time`: times the models of a grid on the same samples."""

from bench.commands.leaderboard_files import write_leaderboard
from bench.config.schema import Config
from bench.execution.profiler import Workload, check_workload, profile_step
from bench.execution.scheduler import format_step_headings, map_steps
from bench.execution.steps import Step, prepare_steps
from bench.planning.planner import plan_runs
from bench.storage.records import Timing
from bench.storage.store import Store
from bench.system.console import log_message

# A timing of fewer samples is printed, but not stored.
MIN_STORED_SAMPLE_COUNT = 500


def time_grid(config: Config, workload: Workload, *, include_servers: bool) -> tuple[list[Timing], list[str]]:
    """Time each model of `config` with `workload`, on its first seed or fold. Return the timings and error messages.

    Models that call a server are skipped unless `include_servers` is set.
    """
    config = config.override_run(seeds=config.run.seeds[:1])
    store = Store(config.output_directory)
    steps = []
    for step in prepare_steps([run for run in plan_runs(config) if run.is_first_seed], store):
        if step.run.calls_server and not include_servers:
            log_message(f"Skipping {step.run}: it calls a server. Name it with --model to time it.")
            continue
        check_workload(step.run, workload)
        steps.append(step)
    # API models run in this process, where their retriever would keep GPU memory, so they go last.
    steps.sort(key=lambda step: step.run.calls_server)
    headings = format_step_headings(steps)

    def time_step(step: Step) -> Timing:
        log_message(headings[step])
        timing = profile_step(step, config, workload)
        if timing.invalid_reason:
            log_message(f"  This timing is not stored: {timing.invalid_reason}.")
        elif timing.samples < MIN_STORED_SAMPLE_COUNT:  # a server's repeats may be shorter than `workload` asks for
            log_message(f"  This timing is not stored: a repeat has fewer than {MIN_STORED_SAMPLE_COUNT} samples.")
        else:
            store.write_timing(timing)
        return timing

    timings, errors = map_steps(steps, time_step)
    write_leaderboard(config, store)
    return list(timings.values()), errors
