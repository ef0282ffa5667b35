"""`--reuse`: taking stored runs from another folder, which is only read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.core.dataset import Dataset, Description
from benchmarks.core.spec import TRAIN
from benchmarks.errors import UserError
from benchmarks.harness import devices
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.store import read_records


def read_donor(folder: Path | None, out: Path, profile: str) -> Records:
    if folder is None:
        return Records()
    if out.resolve().is_relative_to(folder.resolve() / "runs") or out.resolve() == folder.resolve():
        raise UserError(f"--reuse never writes to {folder}. Name another folder with --out.")
    donor = read_records(folder)
    if donor.profile != profile:
        holds = f"runs of the {donor.profile} profile" if donor.profile else "no records"
        raise UserError(f"--reuse {folder} holds {holds}, and these are of the {profile} profile.")
    return donor


def as_donor_knows(dataset: Dataset, description: Description, donor: Records) -> Description:
    """The same data can have an earlier release's fingerprint there, and so other run ids."""
    theirs = donor.data(dataset)
    same = theirs and theirs["data"] == description.former_fingerprint
    return replace(description, fingerprint=theirs["data"]) if theirs and same else description


def take_over(backlog: Backlog, donor: Records, keep: Callable[[Record], None]) -> list[Record]:
    """Settle every run that the donor has; its trials may call for further runs that it has."""
    taken: list[Record] = []
    while True:
        found = (donor.by_id(spec, backlog.records.fingerprint(spec)) for spec in backlog.ready())
        usable = [record for record in found if record and not failed(record)]
        if not usable:
            return taken
        for record in usable:
            keep(record)
            backlog.settle(record)
        taken += usable


def pairing_device(asked: str, taken: Sequence[Record], on_cluster: bool) -> str:
    """Runs pair only within one type of device, so the new ones must use the reused ones'."""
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
