"""Prepares a shard so that its filtered search finds the hits of the full database's.

BLAST takes a filtered search's score cutoffs from the average and the minimum length of the selected
sequences. Given the filter option, it measures the shard alone, whatever the alias declares. So the alias
selects the sequences with a mask where it can.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from databases.blastdb.alias import get_alias_name, render_alias
from databases.blastdb.consistency import Counts
from databases.blastdb.volumes import Volume
from searches.engine.command import SEQID_OPTIONS, BlastCommand
from searches.engine.filters import FilterCounts
from searches.engine.programs import ProgramRunner

PLACEHOLDER_ID = "blastdepot_placeholder"


@dataclass(frozen=True)
class FilteredShard:
    title: str
    volume_directory: Path
    volumes: Sequence[Volume]
    counts: FilterCounts
    # The counts of the full database.
    total: FilterCounts
    selection_path: Path
    matched_ids_path: Path

    def write_alias(
        self, runner: ProgramRunner, name: str, size: Counts, command: BlastCommand, records_filter: bool
    ) -> BlastCommand:
        """Write the alias `name`, which declares `size`, in the runner's directory. Return its command."""
        option = command.filter_option or ""
        if not needs_filter_option(self.counts, records_filter):
            paths, command = self._write_masks(runner.directory), command.without_filter()
        else:
            paths = [str(self.volume_directory / volume.name) for volume in self.volumes]
            paths += self._create_placeholder(runner, command, f".{name}.placeholder")
            if option in SEQID_OPTIONS:  # BLAST crashes on a negative list with the ids of other shards.
                list_path = shutil.copyfile(self.matched_ids_path, runner.directory / f"{name}.list")
                with list_path.open("a") as file:
                    file.write(f"{PLACEHOLDER_ID}\n" if option == "seqidlist" else "")
                command = command.with_options(**{option: str(list_path)})
        alias = render_alias(
            self.title,
            paths,
            NSEQ=size.sequence_count,
            LENGTH=size.letter_count,
            STATS_NSEQ=self.total.sequence_count,
            STATS_TOTLEN=self.total.letter_count,
            MIN_SEQ_LENGTH=self.total.min_length,
        )
        (runner.directory / get_alias_name(name, self.volumes[0].header.dbtype)).write_bytes(alias)
        return command

    def _write_masks(self, directory: Path) -> list[str]:
        """Write an alias for each volume, because a mask applies from a volume's start. Return the names."""
        selection = int.from_bytes(self.selection_path.read_bytes())
        remaining_bits, names = 8 * self.selection_path.stat().st_size, []
        for volume in self.volumes:
            count, name = volume.sequence_count, f".{volume.name}"
            remaining_bits -= count
            bits = ((selection >> remaining_bits) & ((1 << count) - 1)) << (-count % 32)
            (directory / f"{name}.msk").write_bytes(
                (count - 1).to_bytes(4) + bits.to_bytes((count + 31) // 32 * 4)
            )
            alias = (
                render_alias(self.title, [str(self.volume_directory / volume.name)])
                + f"OIDLIST {name}.msk\n".encode()
            )
            (directory / get_alias_name(name, volume.header.dbtype)).write_bytes(alias)
            names.append(name)
        return names

    def _create_placeholder(self, runner: ProgramRunner, command: BlastCommand, name: str) -> list[str]:
        """Add unknown residues that pass the filter and have the full database's minimum length."""
        dbtype, min_length = self.volumes[0].header.dbtype, self.total.min_length
        has_parsed_ids = (self.volume_directory / f"{self.volumes[0].name}.{dbtype[0]}og").exists()
        if command.program_name == "blastn" or self.counts.min_length == min_length or not has_parsed_ids:
            return []
        # BLAST takes the last 0 to 3 bases of a length from the ordinal, so longer sequences come first.
        ordinal = min_length % 4 if dbtype == "nucl" else 0
        letter = "N" if dbtype == "nucl" else "X"
        records = [f">{PLACEHOLDER_ID}{index}\n{letter * (min_length + 4)}\n" for index in range(ordinal)]
        (runner.directory / name).write_text(
            "".join([*records, f">{PLACEHOLDER_ID}\n{letter * max(min_length, 1)}\n"])
        )
        taxid = self.total.sample_taxid if command.filter_option in ("taxids", "taxidlist") else 0
        arguments = ["-in", name, "-dbtype", dbtype, "-parse_seqids", "-taxid", str(taxid)]
        runner.run_program(
            ["makeblastdb", *arguments, "-blastdb_version", str(self.volumes[0].header.format_version)]
        )
        return [name]


def needs_filter_option(counts: FilterCounts, records_filter: bool) -> bool:
    """Only the option omits a sequence's excluded ids, and only it is recorded in an archive."""
    return bool(counts.hidden_id_count or (records_filter and counts.matched_id_count))
