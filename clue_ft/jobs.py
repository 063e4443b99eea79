"""A training command: one job or a Hydra sweep of them, then the summary, then the zip if one was asked for."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from clue_ft.catalog import load_board
from clue_ft.compose import hydra_session, is_sweep, to_config
from clue_ft.config import Config
from clue_ft.errors import UserError
from clue_ft.launch import adopt_launcher, is_main_process, launch, world_size
from clue_ft.leaderboard.submit import submit
from clue_ft.run_folder import RunFolder
from clue_ft.summary import compare, summarize

log = logging.getLogger(__name__)


@dataclass
class Job:
    config: Config
    folder: Path


def show_config(overrides: list[str]) -> str:
    with hydra_session():
        return OmegaConf.to_yaml(compose("config", overrides))


def run_all(overrides: list[str], multirun: bool) -> None:
    adopt_launcher()
    with hydra_session():
        single = None if multirun or is_sweep(overrides) else compose("config", overrides, return_hydra_config=True)
        if single is not None and single.hydra.mode != RunMode.MULTIRUN:
            with open_dict(single):
                del single["hydra"]
            outcomes = [_job(single)]
        else:
            # `compose` cannot sweep, and `hydra.main` takes over the command line and the reporting of errors.
            hydra: Any = GlobalHydra.instance().hydra
            batches = hydra.multirun("config", _sweep_job, [*overrides, "hydra.mode=MULTIRUN"], False)
            outcomes = [returned.return_value for batch in batches for returned in batch]
    jobs = [outcome for outcome in outcomes if isinstance(outcome, Job)]
    folders = [RunFolder(folder) for folder in dict.fromkeys(job.folder for job in jobs)]
    if is_main_process() and len(folders) > 1:
        print(compare(folders))
    if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise UserError(f"{len(failures)} of {len(outcomes)} jobs failed:\n" + "\n".join(failures))
    config = jobs[0].config
    if is_main_process() and config.submit.board:
        output = Path(config.submit.output or Path(config.output_dir) / "submit.zip")
        try:
            print(submit(folders, load_board(config.submit.board), output, config.submit.unofficial))
        except UserError as error:
            raise UserError(str(error).replace("--unofficial", "submit.unofficial=true")) from error


def _job(composed: DictConfig) -> Job:
    config = to_config(composed)
    if config.submit.board:
        load_board(config.submit.board)  # a mistyped name should not wait for the training
    folder = launch(config)
    if is_main_process():
        print(summarize(RunFolder(folder)), flush=True)
    return Job(config, folder)


def _sweep_job(composed: DictConfig) -> Job | str:
    """A job that fails for a known reason leaves the others to run, and is listed at the end."""
    try:
        return _job(composed)
    except UserError as error:
        if world_size() > 1:  # the other processes may be in the middle of this job, and cannot skip with us
            raise SystemExit(f"error: {error}") from error
        log.warning("%s", error)
        return f"  {' '.join(HydraConfig.get().overrides.task)}: {error}"
