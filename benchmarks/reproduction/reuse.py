"""`--reuse`: taking stored runs from another folder, which is only read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.core.dataset import Dataset, Description
from benchmarks.core.spec import TRAIN
from benchmarks.errors import UserError
from benchmarks.harness import devices
from benchmarks.harness.backlog import Backlog, Needs
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.store import read_records


def read_reusable(folder: Path | None, out: Path, profile: str) -> Records:
    """Return the records of the folder that `--reuse` names, or none without it."""
    if folder is None:
        return Records()
    if out.resolve().is_relative_to(folder.resolve() / "runs") or out.resolve() == folder.resolve():
        raise UserError(f"--reuse never writes to {folder}. Name another folder with --out.")
    if not folder.is_dir():
        raise UserError(
            f"--reuse {folder}: there is no such folder. The published runs are the folder "
            "`results` of the project's repository; clone it, and give the path to that folder."
        )
    stored = read_records(folder)
    if stored.profile != profile:
        holds = f"runs of the {stored.profile} profile" if stored.profile else "no records"
        raise UserError(f"--reuse {folder} holds {holds}, and these are of the {profile} profile.")
    return stored


def with_stored_fingerprint(
    dataset: Dataset, description: Description, stored: Records
) -> Description:
    """Use an earlier release's fingerprint of the same data, if the stored runs' ids have it."""
    theirs = stored.data(dataset)
    same = theirs and theirs["data"] == description.former_fingerprint
    return replace(description, fingerprint=theirs["data"]) if theirs and same else description


def take_over(backlog: Backlog, stored: Records) -> list[Record]:
    """Settle the backlog's runs that `stored` has, also those whose settings its trials decide.

    They join the backlog's records in memory, and are returned.
    """
    taken: list[Record] = []
    while True:
        found = (stored.by_id(spec, backlog.records.fingerprint(spec)) for spec in backlog.ready())
        usable = [record for record in found if record and not failed(record)]
        if not usable:
            return taken
        for record in usable:
            backlog.records.add(record)
            backlog.settle(record)
        taken += usable


def why_nothing_pairs(needs: Needs, records: Records, stored: Records) -> str | None:
    """Return why none of the stored runs on a data set can be used; None if some can."""
    ours, theirs = records.data(needs.dataset), stored.data(needs.dataset)
    if not theirs:
        return "it has no runs on this data set under today's protocol"
    if usable_runs(needs, records, stored):
        return None
    if ours and ours["data"] != theirs["data"]:
        return (
            f"its data differs from yours in some value or type (fingerprint {theirs['data']}, "
            f"against {ours['data']})"
        )
    return "its runs have other settings, such as another --set, backbone or study"


def usable_runs(needs: Needs, records: Records, stored: Records) -> list[Record]:
    """Return the stored runs that a study can use, those taken by an earlier command included."""
    empty = Records(filter(None, [records.data(needs.dataset)]))
    return take_over(Backlog(needs, empty), stored)


def pairing_device(asked: str, taken: Sequence[Record], on_cluster: bool) -> str:
    """Return the device for the new runs, which pair only with runs on the same type of device."""
    types = sorted({record["device"] for record in taken if record["spec"]["task"] == TRAIN})
    if not types or asked.lower().partition(":")[0] in types:
        return asked
    usable = [each for each in types if on_cluster or each in devices.available()]
    if asked.lower() == "auto" and usable:
        return usable[0]
    reason = f"--device is {asked}" if usable else "this machine has no such device"
    raise UserError(
        f"The reused runs were trained on {' and '.join(types)}, and {reason}, so no new run "
        f"would pair with them. Use --device {types[0]}, or leave out --reuse."
    )
