"""A training command: one job or a sweep of them, then the summary, then the zip if one was asked for."""

from pathlib import Path

from hydra import compose
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from clue_ft.config.catalog import load_board
from clue_ft.config.keys import check_keys
from clue_ft.config.overrides import hydra_session, is_sweep, parse
from clue_ft.config.schema import Config
from clue_ft.launch.processes import launch
from clue_ft.launch.stages import after_stages
from clue_ft.leaderboard.submit import submit
from clue_ft.pipeline.configure import to_config
from clue_ft.reports.summary import compare, summarize
from clue_ft.results.folder import RunFolder
from clue_ft.results.status import record_job
from clue_ft.sweeps.grid import has_every_fold
from clue_ft.sweeps.sweep import Done, raise_failures, sweep
from clue_ft.utils.environment import adopt_launcher, is_main_process
from clue_ft.utils.errors import UserError


def show_config(overrides: list[str]) -> str:
    with hydra_session():
        check_keys(composed := compose("config", overrides))
        return OmegaConf.to_yaml(composed)


def run_all(overrides: list[str], multirun: bool) -> None:
    adopt_launcher()
    with hydra_session():
        single = None if multirun or is_sweep(overrides) else compose("config", overrides, return_hydra_config=True)
        if single is None or _asks_for_a_sweep(single):
            outcomes = sweep(overrides)
        else:
            with open_dict(single):
                del single["hydra"]
            config = to_config(single)
            folder = launch(after_stages(config))
            outcomes = [Done(config, folder)]
            if is_main_process():
                words = [f"{each.get_key_element()}={each.get_value_element_as_str()}" for each in parse(overrides)]
                record_job(Path(config.output_dir), words, None)  # it may have failed in a sweep, which spells them so
                print(summarize(RunFolder(folder)), flush=True)
    done = [outcome for outcome in outcomes if isinstance(outcome, Done)]
    folders = [RunFolder(folder) for folder in dict.fromkeys(job.folder for job in done)]
    if is_main_process() and len(folders) > 1:
        print(compare(folders))
    try:
        raise_failures(outcomes)
        if is_main_process():
            submit_if_asked(done[0].config, folders)
    except UserError as error:
        if done and done[0].config.submit.board and (old := _zip_of(done[0].config)).is_file():
            raise UserError(f"{error}\n{old} is an earlier command's, and does not hold these runs.") from error
        raise


def _asks_for_a_sweep(composed: DictConfig) -> bool:
    """Hydra uses a launcher only in a sweep, and a job that was meant for Slurm must not train on the login node."""
    launched = composed.hydra.runtime.choices["hydra/launcher"] != "basic"
    return launched or composed.hydra.mode == RunMode.MULTIRUN or bool(composed.sweep.grid) or has_every_fold(composed)


def _zip_of(config: Config) -> Path:
    return Path(config.submit.output or Path(config.output_dir) / "submit.zip")


def submit_if_asked(config: Config, folders: list[RunFolder]) -> None:
    settings = config.submit
    if settings.board:
        output, board = _zip_of(config), load_board(settings.board)
        print(
            submit(
                folders,
                board,
                output,
                select=settings.select,
                unofficial=settings.unofficial,
                unofficial_switch="submit.unofficial=true",
            )
        )
