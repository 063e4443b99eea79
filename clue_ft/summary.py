"""What is printed when a run ends."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean, stdev
from typing import Any

from tabulate import tabulate

from clue_ft.config import to_yaml
from clue_ft.run_folder import RunFolder


def summarize(folder: RunFolder) -> str:
    result = folder.result()
    rows = [("dev", "  ".join(f"{name} {value:.2f}" for name, value in result["dev"].items()) or "skipped")]
    if result["majority"] is not None:
        rows.append(("majority", f"{result['majority']:.2f}"))
    if published := result["published"]:
        rows.append(("published", f"{published['score']:.2f} for {published['model']} ({published['source']})"))
    if result["predicted"]:
        counts = [f"{label}: {count:,}" for label, count in result["predicted"].items()]
        rows.append(("predicted", ", ".join(counts[:6]) + (", ..." if len(counts) > 6 else "")))
    if result["decoder"]:
        rows.append(("decoder", result["decoder"]))
    if result["steps"]:
        best = "" if result["best_step"] is None else f", best at {result['best_step']:,}"
        speed = f"{result['tokens_per_second']:,.0f} tokens/s on {result['device']} in {result['precision']}"
        rows.append(("training", f"{result['steps']:,} updates{best}; {speed}"))
    if caveats := _caveats(result):
        rows.append(("note", "Not comparable with published scores: " + "; ".join(caveats) + "."))
    rows += [("warning", warning) for warning in result["warnings"]]
    rows.append(("folder", str(folder.path)))
    title = f"{result['task']} with {result['model']}, seed {result['seed']}"
    return f"\n{title}\n" + "\n".join(f"  {name:<10}{text}" for name, text in rows)


def compare(folders: list[RunFolder]) -> str:
    """One line a run, for the end of a sweep."""
    rows = [
        (
            result["task"],
            result["model"],
            result["seed"],
            result["score"],
            result["majority"],
            (result["published"] or {}).get("score"),
            "limited or unofficial" if _caveats(result) else "",
            folder.path.name,
        )
        for folder in folders
        for result in [folder.result()]
    ]
    headers = ("task", "model", "seed", "dev", "majority", "published", "note", "run")
    table = tabulate(rows, headers, floatfmt=".2f", missingval="-", disable_numparse=[0, 1, 7])
    return "\n".join(["", table, *_spreads(folders)])


def _spreads(folders: list[RunFolder]) -> Iterator[str]:
    """Mean and standard deviation of the runs that differ in their seed alone."""
    repeats = defaultdict(list)
    for folder in folders:
        if (result := folder.result())["score"] is not None:
            repeats[to_yaml(replace(folder.config(), seed=0))].append((result["score"], folder.path.name))
    for runs in repeats.values():
        if len(scores := [score for score, _ in runs]) > 1:
            yield f"{mean(scores):.2f} ± {stdev(scores):.2f} over {len(scores)} seeds: {runs[0][1]} and its repeats"


def _caveats(result: dict[str, Any]) -> list[str]:
    caveats = [
        f"{name}: {split['unofficial']}"
        for name, split in result["data"].items()
        if name != "test" and split["unofficial"]
    ]
    return caveats + ([f"model.num_layers={result['num_layers']}"] if result["num_layers"] else [])
