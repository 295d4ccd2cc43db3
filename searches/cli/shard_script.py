"""Plans `blastdepot shards --search`, with the checks and the filter statistics of `blastdepot search`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from databases.blastdb.consistency import Counts
from databases.blastdb.shards import Shard
from databases.storage.stored_version import StoredVersion
from merges.engine.blast_options import parse_blast_options
from merges.engine.inputs import InputFile
from merges.engine.search_plan import SearchPlan, expand_home, get_results_directory, plan_search
from searches.cli.arguments import create_alias_directory, find_input_file
from searches.engine import filters
from searches.engine.command import DATABASE_TYPES, INPUT_FILE_OPTIONS, BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.filtered_shards import FilteredShard
from searches.engine.plan import get_input_file_name
from searches.engine.planning import copy_input_file
from searches.engine.programs import ProgramRunner
from searches.engine.validation import validate_search
lazy from merges.engine.tables.query_file import QueryFile

OptionOverrides = dict[str, str | None]


def plan_script(
    version: StoredVersion,
    shards: Sequence[Shard],
    db_paths: list[str],
    command_line: str,
    results_option: str | None,
) -> SearchPlan:
    results_directory = results_option or get_results_directory(
        version.name, version.label, len(shards), command_line
    )
    full_db = version.db_path if version.local_directory else ""
    plan = plan_search(command_line, db_paths, results_directory, full_db)
    command = _parse_command(command_line, version)
    if reason := command.get_unshardable_reason():
        raise SearchError(
            f"This search cannot be sharded exactly, because {reason}. "
            "`blastdepot search` splits its queries instead."
        )
    # The plan can run on hosts with any version of BLAST+.
    validate_search(command, version, None)
    # The file may exist only on the hosts that run the plan.
    if plan.query_file and Path(plan.query_file).is_file():
        QueryFile(InputFile.from_path(Path(plan.query_file))).require_distinct_names()
    if not command.filter_option:
        return plan
    alias_directory = Path(expand_home(results_directory), "filter")
    overrides = _write_filtered_aliases(version, shards, command, alias_directory)
    db_paths = [str(alias_directory / shard.name) for shard in shards]
    return plan_search(command_line, db_paths, results_directory, full_db, overrides)


def _parse_command(command_line: str, version: StoredVersion) -> BlastCommand:
    """The program can follow a wrapper such as `srun`, or be a script with any name."""
    parsed = parse_blast_options(command_line)
    options = {name: " ".join(map(expand_home, words)) or None for name, words in parsed.values.items()}
    names = (BlastCommand(word, {}).program_name for word in reversed(parsed.program))
    default_program = f"blast{version.volumes.dbtype[0]}"
    command = BlastCommand(next((name for name in names if name in DATABASE_TYPES), default_program), options)
    command.validate()
    return command


def _write_filtered_aliases(
    version: StoredVersion, shards: Sequence[Shard], command: BlastCommand, directory: Path
) -> list[OptionOverrides]:
    """Write aliases with the filtered search's statistics to `directory`, and return each shard's options."""
    option, volume_directory = command.filter_option or "", version.local_directory
    if volume_directory is None:
        raise SearchError(
            f"-{option} needs the volumes of {version.name}, which is on Azure. Use `blastdepot search`."
        )
    create_alias_directory(directory)
    with tempfile.TemporaryDirectory(prefix="blastdepot-") as scratch_name:
        scratch = Path(scratch_name)
        if option in INPUT_FILE_OPTIONS:
            list_path = directory / get_input_file_name(option)
            copy_input_file(
                option, find_input_file(option, command.options[option] or "", scratch), list_path
            )
            command = command.with_options(**{option: str(list_path.absolute())})
        counts = []
        for shard in shards:
            runner = ProgramRunner(
                command.program, scratch / shard.name, variables={"BLASTDB": str(volume_directory)}
            )
            runner.directory.mkdir()
            (runner.directory / shard.alias_name).write_bytes(shard.render_alias(f"{volume_directory}/"))
            counts.append(
                filters.count_filtered(runner, command, shard.name, volume_directory, shard.volumes)
            )
        total, shard_overrides = filters.sum_filter_counts(command, counts), []
        for shard, shard_counts in zip(shards, counts, strict=True):
            paths = (
                scratch / shard.name / name
                for name in (filters.SELECTION_FILE_NAME, filters.MATCHED_IDS_FILE_NAME)
            )
            filtered_shard = FilteredShard(
                shard.title, volume_directory, shard.volumes, shard_counts, total, *paths
            )
            # The merge sums the shards' sizes, as an unsharded search prints the unfiltered size.
            size, runner = (
                Counts(shard.sequence_count, shard.letter_count),
                ProgramRunner(command.program, directory.absolute()),
            )
            options = filtered_shard.write_alias(
                runner, shard.name, size, command, records_filter=False
            ).options
            shard_overrides.append(
                {option: options[option]}
                if option in options
                else dict.fromkeys((option, "no_taxid_expansion"))
            )
    return shard_overrides
