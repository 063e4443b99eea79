"""What is printed when a run ends."""

from collections.abc import Iterator

from tabulate import tabulate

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
        rows.append(
            (
                "public",
                f"{_listed(public)} on the labelled test set"
                + (f" ({run.public_caveat})" if run.public_caveat else ""),
            )
        )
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
    swept = dict(zip(repeats, differing_settings(repeats), strict=True))
    has_public = any(run.public_score is not None for run in runs)
    rows = [
        (
            run.task,
            run.model,
            settings,
            run.seed,
            run.score,
            *([run.public_score] if has_public else []),
            run.result.majority,
            _published(run),
            _remark(run),
            run.folder.path.name,
        )
        for group, settings in swept.items()
        for run in group.runs
    ]
    headers = (
        "task",
        "model",
        "settings",
        "seed",
        "dev",
        *["test_public"] * has_public,
        "majority",
        "published",
        "note",
        "run",
    )
    table = tabulate(
        rows, headers, floatfmt=".2f", missingval="-", disable_numparse=[0, 1, 2, len(headers) - 3, len(headers) - 1]
    )
    return "\n".join(["", table, *_pooled(runs)])


def _pooled(runs: list[FinishedRun]) -> Iterator[str]:
    configs = group_seeds(merge_folds(runs))
    for config, settings in zip(configs, differing_settings(configs), strict=True):
        folds = len(config.best.parts)
        spread = "" if config.sd is None else f" ± {config.sd:.2f} over {len(config.seeds)} seeds"
        of_all = f" of {folds + config.best.missing_folds}" * bool(config.best.missing_folds)
        if how := spread + f", out of fold on {folds}{of_all} folds" * (folds > 1):
            how += ", leaked" if config.best.leak else ""
            how += "".join(f", without seed {run.seed}, which tune chose on" for run in config.set_aside)
            yield f"{config.mean:.2f}{how}: {config.task} {config.model} {settings}".rstrip()


def _remark(run: FinishedRun) -> str:
    remarks = [f"{split} leaked" for split in (DEV, PUBLIC) if run.leak_on(split)]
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
