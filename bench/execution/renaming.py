"""Moves a stored row to its new name after a sweep value has been named or renamed."""

import re
from collections.abc import Sequence

from bench.execution.record_builder import build_row_fields
from bench.planning.run_spec import RunSpec
from bench.storage.records import Record
from bench.storage.store import Store
from bench.system.formatting import format_row_name


def rename_stored_rows(runs: Sequence[RunSpec], store: Store) -> None:
    """Give the stored rows that `runs` request under another value name that name, so that no row is listed twice."""
    planned_rows = {(run.task.name, run.row_name) for run in runs}
    for run in runs:
        for record in list(store.iterate_records_by_identity(run.identity)) if run.alias_keys else ():
            if (record.task, record.model) not in planned_rows and _differs_only_in_aliases(record, run):
                store.rename_row(record, build_row_fields(run))


def _differs_only_in_aliases(record: Record, run: RunSpec) -> bool:
    if record.model_name is None:  # an older record has only the row name
        placeholders = dict.fromkeys(run.alias_keys, "\0")
        pattern = re.escape(format_row_name(run.model.name, run.variant | placeholders)).replace("\0", ".*")
        return record.task == run.task.name and bool(re.fullmatch(pattern, record.model, re.DOTALL))
    return (
        (record.task, record.model_name) == (run.task.name, run.model.name)
        and record.variant.keys() == run.variant.keys()
        and all(record.variant[key] == run.variant[key] for key in run.variant.keys() - run.alias_keys)
    )
