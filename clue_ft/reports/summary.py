"""What is printed when a run ends."""

from collections.abc import Iterator

from tabulate import tabulate

from clue_ft.config.schema import UNLABELED
from clue_ft.results.cross_validation import merge_folds
from clue_ft.results.finished import DEV, PUBLIC, FinishedRun, differing_settings, group_seeds, show_share, sound_runs
from clue_ft.results.folder import RunFolder


def summarize(folder: RunFolder) -> str:
    run = FinishedRun(folder)
    result = run.result
    rows = [("dev", _listed(result.dev) or ("trained on" if run.config["data.train_on_dev"] else "skipped"))]
    if run.leak:
        rows.append(("leaked", f"{show_share(run.leak)} of dev was trained on, which inflates its score"))
    if run.search_size:
        rows.append(("tuned", f"it was one of {run.search_size} trials that tune chose among by this score"))
    if public := result.test_public:
        caveat = f" ({run.public_caveat})" if run.public_caveat else ""
        rows.append(("public", f"{_listed(public)} on the labelled test set{caveat}"))
    if run.public_in_dev:
        rows.append(("leaked", "the labelled test set overlaps dev, so its score does not confirm what dev chose"))
    if baselines := result.baselines:
        rows.append(("baselines", _listed(baselines)))
    if result.majority is not None:
        rows.append(("majority", f"{result.majority:.2f}"))
    if published := result.published:
        rows.append(("published", f"{published.score:.2f} for {published.model} ({published.source})"))
    if result.predicted:
        counts = [f"{label}: {count:,}" for label, count in result.predicted.items()]
        rows.append(("predicted", ", ".join(counts[:6]) + (", ..." if len(counts) > 6 else "")))
    if result.decoder:
        rows.append(("decoder", result.decoder))
    rows += [(name, f"{value:g}") for name, value in result.decoding.items()]
    if result.steps:
        best = "" if result.best_step is None else f", best at {result.best_step:,}"
        speed = f"{result.tokens_per_second:,.0f} tokens/s on {result.device} in {result.precision}"
        rows.append(("training", f"{result.steps:,} updates{best}; {speed}"))
    if result.unlabeled_updates:
        rows.append(("unlabeled", f"{run.size(UNLABELED):,} texts, in {result.unlabeled_updates:,} of the updates"))
    for name, other in result.auxiliary.items():
        is_leaked = other.dev_in_train and other.dev_in_train.leaked
        score = f"; dev {_listed(other.dev)}{', leaked' if is_leaked else ''}" if other.dev else ""
        rows.append(("auxiliary", f"{name}, in {other.updates:,} of the updates{score}"))
    if caveats := _caveats(run):
        rows.append(("note", "Not comparable with published scores: " + "; ".join(caveats) + "."))
    rows += [("warning", warning) for warning in result.warnings]
    rows.append(("folder", str(folder.path)))
    variant = f", variant {run.variant}" if run.variant else ""
    title = f"{result.task} with {result.model}{variant}, seed {result.seed}"
    return f"\n{title}\n" + "\n".join(f"  {name:<10}{text}" for name, text in rows)


def compare(folders: list[RunFolder]) -> str:
    """For the end of a sweep: a line for each run, then one for each config that ran with several seeds."""
    runs = sound_runs(folders)
    repeats = group_seeds(runs)
    has_public = any(run.public_score is not None for run in runs)
    rows = []
    for group, settings in zip(repeats, differing_settings(repeats), strict=True):
        for run in group.runs:
            row = {"task": run.task, "model": run.model, "settings": settings, "seed": run.seed, DEV: run.score}
            if has_public:
                row[PUBLIC] = run.public_score
            remarks = {"majority": run.result.majority, "published": _published(run), "note": _remark(run)}
            rows.append(row | remarks | {"run": run.folder.path.name})
    text_columns = [0, 1, 2, -3, -1]
    table = tabulate(rows, "keys", floatfmt=".2f", missingval="-", disable_numparse=text_columns)
    return "\n".join(["", table, *_pooled(runs)])


def _pooled(runs: list[FinishedRun]) -> Iterator[str]:
    groups = group_seeds(merge_folds(runs))
    for group, settings in zip(groups, differing_settings(groups), strict=True):
        folds = len(group.best.parts)
        how = "" if group.sd is None else f" ± {group.sd:.2f} over {len(group.seeds)} seeds"
        if folds > 1:
            of_all = f" of {folds + group.best.missing_folds}" if group.best.missing_folds else ""
            how += f", out of fold on {folds}{of_all} folds"
        if how:
            how += ", leaked" if group.best.leak else ""
            how += "".join(f", without seed {run.seed}, which tune chose on" for run in group.set_aside)
            yield f"{group.mean:.2f}{how}: {group.task} {group.model} {settings}".rstrip()


def _remark(run: FinishedRun) -> str:
    remarks = [f"{split} leaked" for split in (DEV, PUBLIC) if run.leak_on(split)]
    if any(run.result.unlabeled_in.values()):
        remarks.append("scored text among the unlabelled")
    if not remarks and (_caveats(run) or run.public_caveat):
        remarks.append("limited or unofficial")
    if run.search_size:
        remarks.append("tuned on")
    return ", ".join(remarks)


def _listed(scores: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.2f}" for name, value in scores.items())


def _published(run: FinishedRun) -> str | None:
    if not (published := run.result.published):
        return None
    return f"{published.score:.2f}" + (f" for {published.model}" if published.model != run.model else "")


def _caveats(run: FinishedRun) -> list[str]:
    layers = run.result.num_layers
    return run.caveats + ([f"model.num_layers={layers}"] if layers else [])
